import { escapeRegex } from "../../protocol/text.ts";
import { clamp, scrollTop } from "../terminal/layout.ts";
import { paragraph, type Style, unstyled } from "../text/lines.ts";
import type { CodeReference } from "../text/references.ts";
import { memoize } from "./memo.ts";
import type { Action, Cockpit, CockpitState, Direction, Snapshot } from "./store.ts";

// Every view and page is a sheet: a list of blocks with a cursor. So all of them scroll, search and copy alike.

export const INITIAL_VIEW_STATE: ViewState = {
  cursor: null,
  mark: null,
  search: null,
  unfolded: false,
  toggled: [],
  filtered: false,
  sidebarHidden: false,
};

export interface Block {
  /** Stays the same while blocks come and go around it. */
  key: string;
  rows: string[];
  /** The rows with syntax colours, which are slow and so are computed only for visible blocks. */
  coloured?: () => string[];
  /** The whole text, unfolded and unwrapped, for copying and searching. */
  text: string;
  /** Copied instead of `text` when the block is copied alone, such as a file's patch for its heading. */
  copyText?: string | ((cockpit: Cockpit) => Promise<string>);
  /** What Enter does here. */
  action?: { label: string; run: Action };
  /** The line of code that it shows, for the code viewer. */
  reference?: CodeReference;
  /** The event that it shows, for a rewind or a fork. */
  seq?: number;
  folds?: boolean;
  /** It is one line or sentence, so the cursor passes its rows in one step. */
  oneStop?: boolean;
  /** `[` and `]` jump to it, such as to a file in a diff. */
  landmark?: boolean;
}

export type Content = (width: number, snapshot: Snapshot, viewState: ViewState) => Block[];

/** A list beside a view, as it is drawn. A click on a row runs its action. */
export interface Sidebar {
  title: string;
  foot: string;
  rows: { text: string; action?: Action }[];
  wheel: (cockpit: Cockpit, rows: number) => Promise<void> | void;
}

/** A row of a block. `index` counts from the top of the sheet, and is used if the block is gone. */
interface RowRef {
  key: string;
  row: number;
  index: number;
}

/** `above` counts the visible rows above it. */
type Cursor = RowRef & { above: number };

/** The cursor, selection, search and folds of a sheet. */
export interface ViewState {
  /** Null means the top, or the end of a sheet that `follows`. */
  cursor: Cursor | null;
  /** The other end of the selection. */
  mark: RowRef | null;
  search: { text: string; pattern: RegExp } | null;
  unfolded: boolean;
  /** The keys of the blocks that are exceptions to `unfolded`. */
  toggled: string[];
  /** The Changes view shows only what is new since the last look. */
  filtered: boolean;
  sidebarHidden: boolean;
}

export interface Sheet {
  blocks: Block[];
  viewState: ViewState;
  height: number;
  follows: boolean;
}

/** That of the pager, or else of the zoomed view. */
export function activeViewState({ pager, zoom }: CockpitState): ViewState | null {
  return (pager ?? zoom)?.viewState ?? null;
}

/** Each block, with the index of its first row. */
export const withOffsets = memoize((blocks: Block[]): { block: Block; start: number }[] => {
  let next = 0;
  return blocks.map((block) => ({ block, start: (next += block.rows.length) - block.rows.length }));
});

export function blockAt(blocks: Block[], index: number): { block: Block; start: number } | undefined {
  return withOffsets(blocks)[blocksBefore(blocks, index)];
}

export function rowRefAt(blocks: Block[], index: number): RowRef {
  const found = blockAt(blocks, index);
  return { key: found?.block.key ?? "", row: index - (found?.start ?? 0), index };
}

export function viewport(sheet: Sheet): Record<"top" | "cursor" | "length", number> {
  const { blocks, viewState, height, follows } = sheet;
  const length = lengthOf(blocks);
  const cursor = viewState.cursor ? indexOf(blocks, viewState.cursor) : follows ? Math.max(0, length - 1) : 0;
  const above = Math.min(viewState.cursor?.above ?? height, height - 1);
  return { top: scrollTop(cursor - above, length, height), cursor, length };
}

/** A cursor on a row, scrolled as close to `top` as keeps it visible. */
export function cursorAt(sheet: Sheet, wanted: number, top = viewport(sheet).top): Cursor {
  const index = clamp(wanted, 0, lengthOf(sheet.blocks) - 1);
  return { ...rowRefAt(sheet.blocks, index), above: clamp(index - top, 0, sheet.height - 1) };
}

/** The first and last row from the mark to the cursor. */
export function markedRange(sheet: Sheet): { from: number; to: number } {
  const { cursor } = viewport(sheet);
  const mark = sheet.viewState.mark ? indexOf(sheet.blocks, sheet.viewState.mark) : cursor;
  return { from: Math.min(mark, cursor), to: Math.max(mark, cursor) };
}

/** The blocks that have a row from `from` on and before `to`. */
export function blocksBetween(blocks: Block[], from: number, to: number): { block: Block; start: number }[] {
  return withOffsets(blocks).slice(blocksBefore(blocks, from), blocksBefore(blocks, to - 1) + 1);
}

export function rowsBetween(blocks: Block[], from: number, to: number): string[] {
  return blocksBetween(blocks, from, to).flatMap(({ block, start }) =>
    (block.coloured?.() ?? block.rows).slice(Math.max(0, from - start), to - start),
  );
}

/** The first row of the nearest matching block that starts after a row, or before it. */
export function nextBlockStart(
  blocks: Block[],
  row: number,
  direction: Direction,
  matches: (block: Block) => boolean | undefined,
): number | undefined {
  const all = withOffsets(blocks);
  for (let at = blocksBefore(blocks, row), each = all[at]; each; each = all[(at += direction)])
    if ((each.start - row) * direction > 0 && matches(each.block)) return each.start;
  return undefined;
}

/** Whether a block is unfolded. A search unfolds the blocks that match. */
export function isOpen({ unfolded, toggled, search }: ViewState, key: string, text: string): boolean {
  return unfolded !== toggled.includes(key) || (search?.pattern.test(text) ?? false);
}

/** One block for each line of raw text. */
export function lineBlocks(key: string, lines: string[], width: number, ...styles: Style[]): Block[] {
  return lines.map((text, index) => ({
    key: `${key} ${index}`,
    rows: paragraph(text, width, ...styles),
    text,
  }));
}

export function headingBlock(text: string, width: number, first = false): Block {
  const rows = paragraph(text, width, "bold");
  return { key: text, rows: first ? rows : ["", ...rows], text, landmark: true };
}

/** Case-sensitive only if the text has a capital, as in vim and ripgrep. */
export function searchFor(text: string): NonNullable<ViewState["search"]> {
  return { text, pattern: new RegExp(escapeRegex(text), text === text.toLowerCase() ? "i" : "") };
}

/** The rows that match. A match that wrapping has split counts at its block's first row. */
export function matchingRows(blocks: Block[], pattern: RegExp): number[] {
  return withOffsets(blocks).flatMap(({ block, start }) => {
    const rows = block.rows.flatMap((row, index) => (pattern.test(unstyled(row)) ? start + index : []));
    return rows.length === 0 && pattern.test(block.text) ? [start] : rows;
  });
}

function lengthOf(blocks: Block[]): number {
  const last = withOffsets(blocks).at(-1);
  return last ? last.start + last.block.rows.length : 0;
}

function indexOf(blocks: Block[], { key, row, index }: RowRef): number {
  const unmoved = blockAt(blocks, index);
  const found =
    unmoved?.block.key === key ? unmoved : withOffsets(blocks).find(({ block }) => block.key === key);
  const wanted = found ? found.start + Math.min(row, found.block.rows.length - 1) : index;
  return clamp(wanted, 0, lengthOf(blocks) - 1);
}

/** How many blocks end before a row. A binary search, since a diff has a block for each line. */
function blocksBefore(blocks: Block[], index: number): number {
  const all = withOffsets(blocks);
  let [low, high] = [0, all.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if ((all[middle + 1]?.start ?? lengthOf(blocks)) <= index) low = middle + 1;
    else high = middle;
  }
  return low;
}
