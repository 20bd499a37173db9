// Runs regular expressions with ripgrep's own engine, Rust's regex crate. It is a bundle of its own.
import { isUtf8 } from "node:buffer";
import { parentPort } from "node:worker_threads";
import { type Hir, RRegex } from "rregex";
import { messageOf } from "../../../protocol/failure.ts";
import { decodeText } from "../../base/encoding.ts";

/** As git has it: a file is binary if there is a NUL this near its start. */
const BINARY_WITHIN = 8000;

/** Escapes, negated classes and what stands for any character, so that each is looked at whole. */
const TOKEN = /\[\^(?:\\.|[^\\\]])+\]|\[\\[sdw]\\[sdw]\]|\(\?[a-z]+|\\.|\n/gis;
const CROSSES_LINES = /^(?:\\[nAz]|\n|\[(?:\\s\\S|\\S\\s|\\d\\D|\\w\\W)\]|\(\?\w*s\w*)$/;

export interface Pattern {
  source: string;
  ignoreCase: boolean;
}

export interface Search extends Pattern {
  /** In lines, on each side of a match. */
  context: number;
  /** How many matching lines to pass over, and how many to give after those. */
  skip: number;
  limit: number;
}

export interface Row {
  path: string;
  line: number;
  text: string;
  /** Where in `text` the match starts. */
  start: number;
  isMatch: boolean;
}

export interface Matches {
  rows: Row[];
  /** Matching lines, with those that were skipped. */
  count: number;
  /** Files that match, but give no rows: they are binary, or the match lies across lines. */
  binary: string[];
  acrossLines: string[];
  /** Files with bytes that are not UTF-8. */
  undecoded: string[];
}

const OPERATIONS = {
  filter({ regex, texts }: { regex: string; texts: string[] }): string[] {
    const compiled = new RRegex(regex);
    return texts.filter((text) => compiled.isMatch(text));
  },
  /** Text that every match holds, as a POSIX expression that any grep reads alike. Undefined if there is none. */
  prefilter: (pattern: Pattern): string | undefined => literalsOf(compile(pattern).syntax())?.join("|"),
  search,
};

export type Operations = typeof OPERATIONS;
export type Reply = { value: unknown } | { problem: string };

let latest: { text: string; regex: RRegex } | undefined;

function compile({ source, ignoreCase }: Pattern): RRegex {
  const text = `(?m${ignoreCase ? "i" : ""})${source}`;
  if (latest?.text === text) return latest.regex;
  // First as it was written, for an error to point into.
  new RRegex(source).free();
  latest = { text, regex: new RRegex(text) };
  return latest.regex;
}

function search({ files, ...query }: Search & { files: { path: string; bytes: Uint8Array }[] }): Matches {
  const regex = compile(query);
  const tokens: string[] = query.source.match(TOKEN) ?? [];
  const isMultiline = tokens.some((token) => CROSSES_LINES.test(token));
  const keepsReturns = tokens.includes("\\r") || /\r|\\x0d/i.test(query.source);
  const found: Matches = { rows: [], count: 0, binary: [], acrossLines: [], undecoded: [] };
  for (const { path, bytes } of files) {
    const wanted = query.skip + query.limit - found.count;
    if (wanted <= 0) break;
    const decoded = decodeText(bytes);
    const text = keepsReturns ? decoded : decoded.replaceAll("\r\n", "\n");
    const isBinary = text.slice(0, BINARY_WITHIN).includes("\0");
    if (!isBinary && text.includes("\ufffd") && !isUtf8(bytes)) found.undecoded.push(path);
    if (text === "" || !regex.isMatch(text)) continue;
    if (isBinary) {
      found.binary.push(path);
      continue;
    }
    const lines = text.replace(/\n$/, "").split("\n");
    const hits = isMultiline ? hitsAcross(regex, text, lines, wanted) : hitsWithin(regex, lines, wanted);
    if (hits.size === 0 && regex.find(text)?.value.includes("\n")) found.acrossLines.push(path);
    const shown = [...hits.keys()].slice(Math.max(0, query.skip - found.count));
    found.count += hits.size;
    for (const row of rowsOf(lines, hits, shown, query.context)) found.rows.push({ path, ...row });
  }
  return found;
}

/** For the index of each matching line, the byte in it at which the match starts. */
type Hits = Map<number, number>;

function hitsWithin(regex: RRegex, lines: string[], limit: number): Hits {
  const hits: Hits = new Map();
  for (const [index, line] of lines.entries()) {
    if (hits.size >= limit) break;
    if (regex.isMatch(line)) hits.set(index, regex.find(line)?.start ?? 0);
  }
  return hits;
}

/** Every line that a match touches. */
function hitsAcross(regex: RRegex, text: string, lines: string[], limit: number): Hits {
  const hits: Hits = new Map();
  const matches = regex.findAll(text).reverse();
  let lineStart = 0;
  for (const [index, line] of lines.entries()) {
    let match = matches.at(-1);
    for (; match && match.end <= lineStart && match.start < lineStart; match = matches.at(-1)) matches.pop();
    if (!match || hits.size >= limit) break;
    const lineEnd = lineStart + Buffer.byteLength(line);
    if (match.start <= lineEnd) hits.set(index, Math.max(0, match.start - lineStart));
    lineStart = lineEnd + 1;
  }
  return hits;
}

/** The `shown` lines with their context, which stops short of any hit before them. */
function* rowsOf(
  lines: string[],
  hits: Hits,
  shown: number[],
  context: number,
): Generator<Omit<Row, "path">> {
  let next = ([...hits.keys()].at(-shown.length - 1) ?? -1) + 1;
  for (const hit of shown) {
    for (next = Math.max(next, hit - context); next <= hit + context && next < lines.length; next++) {
      const text = lines[next]?.replace(/\r$/, "") ?? "";
      const start = Buffer.from(text).toString("utf8", 0, hits.get(next) ?? 0).length;
      yield { line: next + 1, text, start, isMatch: hits.has(next) };
    }
  }
}

/** Pieces of text, of which each match holds one. */
function literalsOf(hir: Hir): string[] | null {
  const { kind } = hir;
  switch (kind["@variant"]) {
    case "Capture":
      return literalsOf(kind["@values"][0].sub);
    case "Repetition":
      return kind["@values"][0].min > 0 ? literalsOf(kind["@values"][0].sub) : null;
    case "Alternation": {
      const branches = kind["@values"][0].map(literalsOf);
      return branches.every((branch) => branch !== null) ? branches.flat() : null;
    }
    case "Concat": {
      const parts = kind["@values"][0];
      return longest([...piecesOf(parts), ...parts.map(literalsOf)]);
    }
    default:
      return longest(piecesOf([hir]));
  }
}

/** The runs of printable ASCII in a sequence. A letter in either case is a class of two, and stays one. */
function piecesOf(parts: Hir[]): string[][] {
  const texts = parts.map(({ kind }) => {
    if (kind["@variant"] === "Literal") {
      const text = Buffer.from(kind["@values"][0]["@values"][0]).toString();
      return text.replace(/[\\.+*?()|[{^$]/g, "\\$&");
    }
    if (kind["@variant"] !== "Class") return "\n";
    const { ranges } = kind["@values"][0]["@values"][0];
    const ends = ranges.map(({ start, end }) => `${start}${end}`).join("");
    return /^([a-z])\1{3}$/i.test(ends) ? `[${ends.slice(1, 3)}]` : "\n";
  });
  return (texts.join("").match(/[ -~]+/g) ?? []).map((piece) => [piece]);
}

/** The choice whose shortest piece is longest, and so is in the fewest files. */
function longest(choices: (string[] | null)[]): string[] | null {
  const shortest = (pieces: string[] | null): number =>
    Math.min(...(pieces ?? [""]).map((piece) => piece.replace(/\\.|\[..\]/g, "x").length));
  return choices.reduce((best, choice) => (shortest(choice) > shortest(best) ? choice : best), null);
}

parentPort?.on("message", ({ name, input }: { name: keyof Operations; input: never }) => {
  try {
    parentPort?.postMessage({ value: OPERATIONS[name](input) } satisfies Reply);
  } catch (error) {
    parentPort?.postMessage({ problem: messageOf(error) } satisfies Reply);
  }
});
