import { unstyled } from "../text/style.ts";
import { type Block, type Reader, placed } from "./sheet.ts";

/** Case counts only when the text has a capital, as in vim and ripgrep. */
export function searchFor(text: string): NonNullable<Reader["search"]> {
  const literal = text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return { text, pattern: new RegExp(literal, text === text.toLowerCase() ? "i" : "") };
}

/** The rows that match. A match that wrapping has split counts at its block's first row. */
export function matchingRows(blocks: Block[], pattern: RegExp): number[] {
  return placed(blocks).flatMap(({ block, start }) => {
    const rows = block.rows.flatMap((row, index) => (pattern.test(unstyled(row)) ? start + index : []));
    return rows.length === 0 && pattern.test(block.text) ? [start] : rows;
  });
}
