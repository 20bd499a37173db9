// Splits a file into chunks, and text into search terms.
import { type Definition, isData, symbolOf } from "./syntax/facts.ts";

const MAX_LINES = 60;
export const MAX_CHUNKS = 2 ** 12;
const LEADS_A_DEFINITION = /^\s*(@|#|\/\/|\/?\*)/;
const WORD = /[\w\u00c0-\u1fff\u3040-\ud7ff]+/g;
const PART =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|\p{Lu}+(?!\p{Ll})\d*|\p{Lu}?[\p{Ll}\p{M}]+\d*|[\p{Lo}\p{M}]+|\d+/gu;
const MAX_WORD_LENGTH = 80;
const MAX_CACHED_WORDS = 200_000;

const STOP_WORDS = new Set(
  `an and are as at be been but by can could do does for from had has have if in into is it its me my no not of on
  or so than that the their then there these they this to was we were when which will with would you your
  self def const var let return`.split(/\s+/),
);

const cache = new Map<string, string[]>();

/** A range of lines that is searched as a unit. A file's chunks have no gaps between them. */
export interface Chunk {
  line: number;
  endLine: number;
  /** The position of its definition in the outline, or -1. */
  definition: number;
}

export function chunkId(content: number, position: number): number {
  return content * MAX_CHUNKS + position;
}

/** One chunk for each function and method, with the comments above it. What lies between goes to the class or file. */
export function chunksOf(lines: string[], definitions: Definition[]): Chunk[] {
  const owners = new Int32Array(lines.length).fill(-1);
  definitions.forEach((definition, position) => {
    const parent = definitions[definition.parent];
    const isShortData = isData(definition) && (parent || definition.endLine - definition.line < 2);
    if (isShortData || parent?.kind === "function" || parent?.kind === "method") return;
    let first = definition.line - 1;
    while (first > 0 && LEADS_A_DEFINITION.test(lines[first - 1] ?? "")) first--;
    owners.fill(position, first, definition.endLine);
  });

  const chunks: Chunk[] = [];
  owners.forEach((definition, at) => {
    const last = chunks.at(-1);
    const isBlank = !/[^\s})\];,]/.test(lines[at] ?? "");
    const continues = last?.definition === definition && at + 1 - last.line < MAX_LINES;
    if (last && (continues || isBlank || chunks.length === MAX_CHUNKS)) last.endLine = at + 1;
    else chunks.push({ line: at + 1, endLine: at + 1, definition });
  });
  return chunks;
}

/** A chunk's lines, headed by its definition's name. */
export function textOf(
  { line, endLine, definition }: Chunk,
  lines: string[],
  definitions: Definition[],
): string {
  const owner = definitions[definition];
  return `${owner ? symbolOf(owner) : ""}\n${lines.slice(line - 1, endLine).join("\n")}`;
}

/** `parseHTTPHeaders` gives the whole word, `pars`, `http` and `header`. Files and queries both go through this. */
export function termsOf(text: string): string[] {
  const terms: string[] = [];
  for (const word of text.match(WORD) ?? []) {
    let split = cache.get(word);
    if (!split) {
      if (cache.size >= MAX_CACHED_WORDS) cache.clear();
      // A slice of a string keeps the whole file alive.
      const copy = Buffer.from(word).toString();
      cache.set(copy, (split = termsOfWord(copy)));
    }
    for (const term of split) terms.push(term);
  }
  return terms;
}

export function partsOf(word: string): string[] {
  return word.match(PART) ?? [];
}

function termsOfWord(word: string): string[] {
  const parts = partsOf(word).map((part) => part.toLowerCase());
  const isTerm = (part: string): boolean =>
    part.length > 1 ? part.length <= MAX_WORD_LENGTH && !STOP_WORDS.has(part) : part >= "\u3040";
  const whole = parts.length > 1 && word.length <= MAX_WORD_LENGTH ? [stem(parts.join(""))] : [];
  return [...whole, ...parts.filter(isTerm).map(stem)];
}

/** Strips English plural and verb endings. */
function stem(word: string): string {
  if (word.length <= 3) return word;
  const singular = word.replace(/ies$/, "y").replace(/(?<![sui])s$/, "");
  const root = singular.replace(/(?<=.{3})(ing|ed)$/, "");
  return (root === singular ? root : root.replace(/([bgmnprt])\1$/, "$1")).replace(/(?<=.{3})e$/, "");
}
