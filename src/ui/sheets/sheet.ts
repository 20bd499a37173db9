import { perObject } from "../content/memo.ts";
import { clamp, scrollTop } from "../layout.ts";
import type { Action, Moment } from "../store.ts";
import { paragraph } from "../text/lines.ts";
import { type Style, styled } from "../text/style.ts";

// Every view and every report is a sheet of blocks, so all of them scroll, search and copy alike.

export interface Block {
  /** Stays the same while blocks come and go around it. */
  key: string;
  rows: string[];
  /** The same rows with colours that are slow to make, and so are made only once they are in sight. */
  coloured?: () => string[];
  /** What is copied and searched: whole, also when the rows fold or wrap it. */
  text: string;
  /** What is copied in its place when it is copied alone, such as a whole file for its heading. */
  standsFor?: string;
  /** What Enter does here. */
  action?: { label: string; run: Action };
  folds?: boolean;
  /** Where the keys that jump stop, such as at a file in a diff. */
  landmark?: boolean;
}

export type Content = (width: number, moment: Moment, reader: Reader) => Block[];

/** A row of a block. `index` counts from the sheet's top, for when the block is gone. */
export interface Spot {
  key: string;
  row: number;
  index: number;
}

/** Where the person is in a sheet. */
export interface Reader {
  /** With the number of rows on show above it. Null: at the top, or following the end of a sheet that grows. */
  cursor: (Spot & { above: number }) | null;
  /** The other end of what is marked for copying. */
  mark: Spot | null;
  search: { text: string; pattern: RegExp } | null;
  unfolded: boolean;
  /** The blocks that are folded the other way. */
  toggled: string[];
}

export const NEW_READER: Reader = { cursor: null, mark: null, search: null, unfolded: false, toggled: [] };

export interface Sheet {
  blocks: Block[];
  reader: Reader;
  height: number;
  follows: boolean;
}

function lengthOf(blocks: Block[]): number {
  const last = placed(blocks).at(-1);
  return last ? last.start + last.block.rows.length : 0;
}

/** Each block, with the index of its first row. */
export const placed = perObject((blocks: Block[]): { block: Block; start: number }[] => {
  let next = 0;
  return blocks.map((block) => ({ block, start: (next += block.rows.length) - block.rows.length }));
});

function indexOf(blocks: Block[], { key, row, index }: Spot): number {
  const unmoved = blockAt(blocks, index);
  const found = unmoved?.block.key === key ? unmoved : placed(blocks).find(({ block }) => block.key === key);
  const wish = found ? found.start + Math.min(row, found.block.rows.length - 1) : index;
  return clamp(wish, 0, lengthOf(blocks) - 1);
}

export function blockAt(blocks: Block[], index: number): { block: Block; start: number } | undefined {
  return placed(blocks)[blocksBefore(blocks, index)];
}

/** How many blocks end before a row. It halves the range, since a diff has a block for each line. */
function blocksBefore(blocks: Block[], index: number): number {
  const all = placed(blocks);
  let [low, high] = [0, all.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((all[middle + 1]?.start ?? lengthOf(blocks)) <= index) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function spotAt(blocks: Block[], index: number): Spot {
  const found = blockAt(blocks, index);
  return { key: found?.block.key ?? "", row: index - (found?.start ?? 0), index };
}

export function viewport({
  blocks,
  reader,
  height,
  follows,
}: Sheet): Record<"top" | "cursor" | "length", number> {
  const length = lengthOf(blocks);
  const cursor = reader.cursor ? indexOf(blocks, reader.cursor) : follows ? Math.max(0, length - 1) : 0;
  const above = Math.min(reader.cursor?.above ?? height, height - 1);
  return { top: scrollTop(cursor - above, length, height), cursor, length };
}

/** The cursor on a row, with the view at `top` as far as that keeps the cursor in sight. */
export function cursorAt(
  sheet: Sheet,
  wish: number,
  top = viewport(sheet).top,
): NonNullable<Reader["cursor"]> {
  const index = clamp(wish, 0, lengthOf(sheet.blocks) - 1);
  return { ...spotAt(sheet.blocks, index), above: clamp(index - top, 0, sheet.height - 1) };
}

/** The first and last row from the mark to the cursor. */
export function markedRange(sheet: Sheet): { from: number; to: number } {
  const { cursor } = viewport(sheet);
  const mark = sheet.reader.mark ? indexOf(sheet.blocks, sheet.reader.mark) : cursor;
  return { from: Math.min(mark, cursor), to: Math.max(mark, cursor) };
}

export function rowsBetween(blocks: Block[], from: number, to: number): string[] {
  return placed(blocks)
    .slice(blocksBefore(blocks, from), blocksBefore(blocks, to - 1) + 1)
    .flatMap(({ block, start }) =>
      (block.coloured?.() ?? block.rows).slice(Math.max(0, from - start), to - start),
    );
}

/** A search opens what holds a match. */
export function isOpen({ unfolded, toggled, search }: Reader, key: string, text: string): boolean {
  return unfolded !== toggled.includes(key) || (search?.pattern.test(text) ?? false);
}

/** Raw text, a block to a line. */
export function lineBlocks(key: string, lines: string[], width: number, ...styles: Style[]): Block[] {
  return lines.map((text, index) => ({
    key: `${key} ${index}`,
    rows: paragraph(text, width).map((row) => styled(row, ...styles)),
    text,
  }));
}

export function headingBlock(text: string, width: number, first = false): Block {
  const rows = paragraph(text, width).map((row) => styled(row, "bold"));
  return { key: text, rows: first ? rows : ["", ...rows], text, landmark: true };
}
