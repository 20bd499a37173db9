import type { CodeFile } from "../../protocol/commands/turns.ts";
import type { Block } from "../state/sheet.ts";
import { highlighted, languageOf, type Span, wrapSpans } from "../text/highlight.ts";
import { dim, prefixRows, safeLine, styled, wrap } from "../text/lines.ts";

/** A file is coloured in chunks as they come on screen, since all of it at once could take seconds. */
const CHUNK_LINES = { least: 100, most: 300 };

export function linesOf(text: string): string[] {
  return text.replace(/\r?\n$/, "").split(/\r?\n/);
}

/** A block for each line, keyed by its number. The lines from `first` to `last` are marked. */
export function codeBlocks({ path, text }: CodeFile, first: number, last: number, width: number): Block[] {
  const raw = linesOf(text);
  const lines = raw.map(safeLine);
  const digits = String(lines.length).length;
  const room = Math.max(2, width - digits - 3);
  const withGutter = (rows: string[], number: number): string[] => {
    const label = String(number).padStart(digits);
    const gutter =
      number >= first && number <= last ? styled(`${label} › `, "bold", "cyan") : dim(`${label}   `);
    return prefixRows(rows, gutter, dim(`${" ".repeat(digits)} ↳ `));
  };
  return chunksOf(lines).flatMap(({ from, to }) => {
    const chunk = lines.slice(from, to);
    let spans: Span[][] | undefined;
    const spansOf = (): Span[][] => (spans ??= highlighted(chunk, languageOf(path)) ?? []);
    return chunk.map((line, index): Block => {
      const number = from + index + 1;
      let coloured: string[] | undefined;
      return {
        key: String(number),
        text: raw[number - 1] ?? "",
        rows: withGutter(wrap(line, room), number),
        coloured: () =>
          (coloured ??= withGutter(
            wrapSpans(spansOf()[index] ?? [{ text: line, styles: [] }], room),
            number,
          )),
        landmark: number === first,
      };
    });
  });
}

/** Where it can, a chunk ends before an unindented line that follows an empty one, which is seldom within a comment or a string. */
function chunksOf(lines: string[]): { from: number; to: number }[] {
  const starts = [0];
  for (const [index, line] of lines.entries()) {
    const length = index - (starts.at(-1) ?? 0);
    const isBreak = lines[index - 1] === "" && /^\S/.test(line);
    if (length >= (isBreak ? CHUNK_LINES.least : CHUNK_LINES.most)) starts.push(index);
  }
  return starts.map((from, index) => ({ from, to: starts[index + 1] ?? lines.length }));
}
