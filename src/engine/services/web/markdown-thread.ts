// Decodes one page, and turns HTML into Markdown. It is a bundle of its own, so nothing else loads its parser and tables.
import { legacyHookDecode } from "@exodus/bytes/encoding.js";
import sniffEncoding from "html-encoding-sniffer";
import type { PageSource } from "./page-text.ts";
import { parentPort, workerData } from "node:worker_threads";
import TurndownService from "turndown";

const { bytes, url, isHtml, charset } = workerData as PageSource;

const oneLine = (text: string): string => text.replace(/\s+/g, " ").trim();

/** Only what can be fetched in turn. */
function absolute(address: string | null): string | null {
  const target = address && !address.startsWith("#") ? URL.parse(address, url) : null;
  return target?.protocol.startsWith("http") ? target.href : null;
}

const converter = new TurndownService({ headingStyle: "atx", bulletListMarker: "-" })
  .addRule("unseen", {
    filter: ["script", "style", "noscript", "template", "svg", "iframe"],
    replacement: () => "",
  })
  .addRule("link", {
    filter: ["a"],
    replacement(content, node) {
      const target = absolute(node.getAttribute("href"));
      return target && content.trim() ? `[${oneLine(content)}](${target})` : content;
    },
  })
  .addRule("image", {
    filter: ["img"],
    replacement(_content, node) {
      const description = oneLine(node.getAttribute("alt") ?? "");
      return description && `![${description}](${absolute(node.getAttribute("src")) ?? ""})`;
    },
  })
  .addRule("code", {
    filter: ["pre"],
    replacement(_content, { textContent: code }) {
      const longest = (code.match(/`{3,}/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
      const fence = "`".repeat(longest + 1);
      return `\n\n${fence}\n${code.trimEnd()}\n${fence}\n\n`;
    },
  })
  .addRule("cell", {
    filter: ["th", "td"],
    replacement: (content) => ` ${oneLine(content).replaceAll("|", "\\|")} |`,
  })
  .addRule("row", {
    filter: ["tr"],
    replacement(content, node) {
      const isFirst = node.closest("table")?.querySelector("tr") === node;
      return `\n|${content}${isFirst ? `\n|${" --- |".repeat(node.children.length)}` : ""}`;
    },
  })
  .addRule("rows", { filter: ["thead", "tbody", "tfoot"], replacement: (content) => content });

function toMarkdown(html: string): string {
  // turndown would drop an empty cell, and shift the rest of its row.
  const withoutEmptyCells = html.replace(/>\s*<\/(t[dh])>/gi, ">\u200b</$1>");
  return converter.turndown(withoutEmptyCells).replaceAll("\u200b", "");
}

// As a browser does: the byte order mark, then the header, then for HTML a meta element.
const encoding = sniffEncoding(bytes, {
  xml: !isHtml,
  transportLayerEncodingLabel: charset,
  defaultEncoding: "UTF-8",
});
const text = legacyHookDecode(bytes, encoding);
parentPort?.postMessage(text.includes("\0") ? null : isHtml ? toMarkdown(text) : text);
