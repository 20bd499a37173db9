import path from "node:path";
import hljs from "highlight.js/lib/core";
import bash from "highlight.js/lib/languages/bash";
import cpp from "highlight.js/lib/languages/cpp";
import css from "highlight.js/lib/languages/css";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import json from "highlight.js/lib/languages/json";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { SGR, type Style, styled, unstyled, wrap } from "./lines.ts";

// Styled spans, and syntax highlighting that produces them.

const LANGUAGES = { bash, cpp, css, go, ini, java, json, python, ruby, rust, sql, typescript, xml, yaml };
/** Beyond these sizes, the grammars' regular expressions could delay a frame. */
const MAX_LENGTH = 30_000;
const MAX_LINE_LENGTH = 1000;

/** No red or green, which mean removed and added in a diff. */
const SCOPES: Record<string, Style> = {
  ...{ keyword: "magenta", literal: "magenta", name: "magenta", meta: "magenta" },
  ...{ string: "yellow", regexp: "yellow", number: "yellow" },
  ...{ title: "blue", section: "blue", attr: "blue" },
  ...{ built_in: "cyan", type: "cyan", variable: "cyan" },
  comment: "dim",
};

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', "#x27": "'" };

/** A piece of a safe line, and its styles. */
export interface Span {
  text: string;
  styles: Style[];
}

/** Breaks a line of spans into styled rows. */
export function wrapSpans(spans: Span[], width: number): string[] {
  let index = 0;
  let used = 0;
  return wrap(spans.map(({ text }) => text).join(""), width).map(({ length }) => {
    let row = "";
    for (let left = length, span = spans[index]; left > 0 && span; span = spans[index]) {
      const piece = span.text.slice(used, used + left);
      row += piece && styled(piece, ...span.styles);
      left -= piece.length;
      used += piece.length;
      if (used === span.text.length) [index, used] = [index + 1, 0];
    }
    return row;
  });
}

/** Splits spans at their line breaks. */
export function splitSpans(spans: Span[]): Span[][] {
  const lines: Span[][] = [[]];
  for (const { text, styles } of spans) {
    for (const [index, part] of text.split("\n").entries()) {
      if (index > 0) lines.push([]);
      lines.at(-1)?.push({ text: part, styles });
    }
  }
  return lines;
}

/** Shows each match in a styled row in inverse. */
export function withMatches(row: string, pattern: RegExp): string {
  const ranges = Array.from(unstyled(row).matchAll(new RegExp(pattern, `${pattern.flags}g`)), (match) => ({
    from: match.index,
    to: match.index + match[0].length,
  }));
  if (ranges.length === 0) return row;
  let offset = 0;
  const marked = (character: string): string => {
    const at = offset;
    offset += character.length;
    return ranges.some(({ from, to }) => at >= from && at < to) ? styled(character, "inverse") : character;
  };
  return row
    .split(SGR)
    .map((part, index) => (index % 2 === 0 ? Array.from(part, marked).join("") : `\x1b[${part}m`))
    .join("");
}

export function languageOf(file: string): string {
  return path.posix.extname(file).slice(1);
}

/** Highlights safe lines of code. Null for an unknown language, or for too much code. */
export function highlighted(lines: string[], language: string): Span[][] | null {
  const code = lines.join("\n");
  const tooMuch = code.length > MAX_LENGTH || lines.some(({ length }) => length > MAX_LINE_LENGTH);
  if (tooMuch || !isKnown(language)) return null;
  const html = hljs.highlight(code, { language, ignoreIllegals: true }).value;
  const open: (Style | undefined)[] = [];
  const spans: Span[] = [];
  for (const [tag, scope, text] of html.matchAll(/<span class="(?:hljs-)?([\w-]+)[^>]*>|<\/span>|([^<]+)/g)) {
    const style = open.findLast(Boolean);
    if (text !== undefined)
      spans.push({
        text: text.replace(/&(\w+|#x27);/g, (entity, name: string) => ENTITIES[name] ?? entity),
        styles: style ? [style] : [],
      });
    else if (tag === "</span>") open.pop();
    else open.push(SCOPES[scope ?? ""]);
  }
  return splitSpans(spans);
}

/** Builds the grammars at first use, since most first frames show no code. */
function isKnown(language: string): boolean {
  if (hljs.listLanguages().length === 0) {
    for (const [name, grammar] of Object.entries(LANGUAGES)) hljs.registerLanguage(name, grammar);
    hljs.registerAliases(["js", "jsx", "mjs", "cjs", "javascript"], { languageName: "typescript" });
    hljs.registerAliases("c", { languageName: "cpp" });
  }
  return hljs.getLanguage(language) !== undefined;
}
