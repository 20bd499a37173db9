import { type Definition, isData, symbolOf } from "./syntax/facts.ts";

/** A run of lines that is searched as one. A file's chunks follow each other without gaps. */
export interface Chunk {
  line: number;
  endLine: number;
  /** The place of the definition that it belongs to, or -1. */
  definition: number;
}

const MAX_LINES = 60;
/** A chunk's id is its content's id times this, plus its place. */
export const MAX_CHUNKS = 2 ** 12;
const LEADS_A_DEFINITION = /^\s*(@|#|\/\/|\/?\*)/;

/** One chunk for each function and method, with the comments above it. What lies between goes to the class or file. */
export function chunksOf(lines: string[], definitions: Definition[]): Chunk[] {
  const holders = new Int32Array(lines.length).fill(-1);
  definitions.forEach((definition, place) => {
    const parent = definitions[definition.parent];
    const isShortData = isData(definition) && (parent || definition.endLine - definition.line < 2);
    if (isShortData || parent?.kind === "function" || parent?.kind === "method") return;
    let first = definition.line - 1;
    while (first > 0 && LEADS_A_DEFINITION.test(lines[first - 1] ?? "")) first--;
    holders.fill(place, first, definition.endLine);
  });

  const chunks: Chunk[] = [];
  holders.forEach((definition, at) => {
    const last = chunks.at(-1);
    const isBlank = !/[^\s})\];,]/.test(lines[at] ?? "");
    const goesOn = last?.definition === definition && at + 1 - last.line < MAX_LINES;
    if (last && (goesOn || isBlank || chunks.length === MAX_CHUNKS)) last.endLine = at + 1;
    else chunks.push({ line: at + 1, endLine: at + 1, definition });
  });
  return chunks;
}

/** A chunk's lines, under the name of what they belong to. */
export function textOf(
  { line, endLine, definition }: Chunk,
  lines: string[],
  definitions: Definition[],
): string {
  const holder = definitions[definition];
  return `${holder ? symbolOf(holder) : ""}\n${lines.slice(line - 1, endLine).join("\n")}`;
}
