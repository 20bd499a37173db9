import { parentPort, workerData } from "node:worker_threads";
import TurndownService from "turndown";

// Turns one page into Markdown. It is a bundle of its own, so nothing else pays for loading an HTML parser.

const { html, url } = workerData as { html: string; url: string };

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

// turndown would drop an empty cell, and shift the rest of its row.
const withoutEmptyCells = html.replace(/>\s*<\/(t[dh])>/gi, ">\u200b</$1>");
parentPort?.postMessage(converter.turndown(withoutEmptyCells).replaceAll("\u200b", ""));
