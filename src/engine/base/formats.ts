// Parsers for other programs' config files. None of them throws on bad input.
import ini from "ini";
import { parse, type ParseError } from "jsonc-parser";
import { parse as parseStrictToml } from "smol-toml";

const DOTENV_LINE = /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|(.*))/gm;

export type Table = Record<string, unknown>;

/** JSON with comments, trailing commas or a byte order mark. `badLine` is the line of the first error. */
export function parseJsonc(
  written: string,
  { allowEmptyContent = false } = {},
): { value: unknown; badLine?: number } {
  const text = written.replace(/^\ufeff/, "");
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true, allowEmptyContent });
  return { value, badLine: errors[0] && text.slice(0, errors[0].offset).split("\n").length };
}

/** Null when the text is not valid TOML. */
export function parseToml(text: string): Table | null {
  try {
    return parseStrictToml(text, { integersAsBigInt: "asNeeded" });
  } catch {
    return null;
  }
}

/** INI as npm reads it. */
export function parseNpmIni(text: string): Table {
  return ini.parse(text);
}

/** INI as Python reads it: an indented line continues a value, `:` also assigns, and comments are whole lines. */
export function parsePythonIni(text: string): Table {
  const lines = text.split(/\r?\n/).filter((line) => !/^\s*([#;]|$)/.test(line));
  const joined = lines.join("\n").replace(/\n[ \t]+(?![ \t[]|[\w.-]+[ \t]*=(?!=))/g, " ");
  return ini.parse(
    joined
      .replace(/^[ \t]+/gm, "")
      .replace(/^([\w.-]+)[ \t]*:/gm, "$1=")
      .replace(/[\\;#]/g, "\\$&"),
  );
}

/** Node's parser and the dotenv package both cut an unquoted value at any `#`, which Compose does not. */
export function parseDotenv(text: string): Record<string, string> {
  return Object.fromEntries(
    Array.from(text.matchAll(DOTENV_LINE), (match) => {
      const [, name = "", double, single, bare = ""]: (string | undefined)[] = match;
      const unescaped = double?.replace(/\\([n"\\])/g, (_, next: string) => (next === "n" ? "\n" : next));
      return [name, unescaped ?? single ?? bare.replace(/\s#.*/, "").trim()];
    }),
  );
}

/** The value at a path of keys, if there is one. */
export function valueAt(document: unknown, ...keys: string[]): unknown {
  return keys.reduce((value, key) => (isTable(value) ? value[key] : undefined), document);
}

/** Every value as a string, by dotted key. A list of strings is joined with spaces, and other lists are numbered. */
export function flatten(document: Table | null): Record<string, string> {
  const entries = (value: unknown, key: string): [string, string][] => {
    if (Array.isArray(value) && value.every((item) => typeof item === "string"))
      return [[key, value.join(" ")]];
    if (!isTable(value)) return [[key, String(value)]];
    return Object.entries(value).flatMap(([name, inner]) => entries(inner, key ? `${key}.${name}` : name));
  };
  return Object.fromEntries(entries(document ?? {}, ""));
}

function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null;
}
