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
import { linesOf, type Span } from "./spans.ts";
import type { Style } from "./style.ts";

const LANGUAGES = { bash, cpp, css, go, ini, java, json, python, ruby, rust, sql, typescript, xml, yaml };
for (const [name, grammar] of Object.entries(LANGUAGES)) hljs.registerLanguage(name, grammar);
hljs.registerAliases(["js", "jsx", "mjs", "cjs", "javascript"], { languageName: "typescript" });
hljs.registerAliases("c", { languageName: "cpp" });

/** Beyond these, the grammars' regular expressions could hold up a frame. */
const MAX_LENGTH = 30_000;
const MAX_LINE_LENGTH = 1000;

// Red and green are left to the signs of a diff.
const SCOPES: Record<string, Style> = {
  ...{ keyword: "magenta", literal: "magenta", name: "magenta", meta: "magenta" },
  ...{ string: "yellow", regexp: "yellow", number: "yellow" },
  ...{ title: "blue", section: "blue", attr: "blue" },
  ...{ built_in: "cyan", type: "cyan", variable: "cyan" },
  comment: "dim",
};
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', "#x27": "'" };

export function languageOf(file: string): string {
  return path.posix.extname(file).slice(1);
}

/** Safe lines of code, as spans. Null for a language that is not known, or for too much code. */
export function highlighted(lines: string[], language: string): Span[][] | null {
  const code = lines.join("\n");
  const tooMuch = code.length > MAX_LENGTH || lines.some(({ length }) => length > MAX_LINE_LENGTH);
  if (tooMuch || !hljs.getLanguage(language)) return null;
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
  return linesOf(spans);
}
