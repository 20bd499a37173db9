import type { Task } from "../../protocol/state.ts";
import { plural, printable } from "../../protocol/text.ts";
import { activeSheet } from "../render/scene.ts";
import { selectedTask } from "../state/selection.ts";
import {
  activeViewState,
  blockAt,
  blocksBetween,
  cursorAt,
  markedRange,
  matchingRows,
  nextBlockStart,
  rowRefAt,
  searchFor,
  type Sheet,
  viewport,
  type ViewState,
  withOffsets,
} from "../state/sheet.ts";
import { type Cockpit, type Direction, snapshotOf, type View } from "../state/store.ts";
import { clamp, scrollTop } from "../terminal/layout.ts";
import { openForm } from "./dialogs.ts";
import { attempt, hint } from "./feedback.ts";

// Scrolling, folding, searching and copying in a view or a page.

export const moveCursor = onSheet((cockpit, sheet, rows: number) => {
  const { top, cursor, length } = viewport(sheet);
  const stopAt = (row: number): [start: number, end: number] => {
    const { block, start = row } = blockAt(sheet.blocks, row) ?? {};
    // One that is taller than the screen is read row by row.
    const isOne = block?.oneStop && block.rows.length <= sheet.height;
    return isOne ? [start, start + block.rows.length] : [row, row + 1];
  };
  const [first, after] = stopAt(cursor);
  const [start, end] = stopAt(clamp((rows > 0 ? after - 1 : first) + rows, 0, length - 1));
  return placeCursor(cockpit, sheet, start, Math.max(top, end - sheet.height));
});

/** Moves the view, and the cursor with it. */
export const scrollRows = onSheet((cockpit, sheet, rows: number) => {
  const { top, cursor, length } = viewport(sheet);
  const next = scrollTop(top + rows, length, sheet.height);
  const reachesEnd = sheet.follows && rows > 0 && next + sheet.height >= length;
  return placeCursor(cockpit, sheet, reachesEnd ? length : cursor + (next - top || rows), next);
});

export const scrollPages = onSheet((cockpit, { height }, pages: number) =>
  scrollRows(cockpit, pages * Math.max(1, height - 1)),
);

export const jumpToStart = onSheet(async (cockpit, sheet) => {
  const start = { key: "", row: 0, index: 0, above: 0 };
  updateViewState(cockpit, { cursor: sheet.follows ? start : null });
  const paging = activePaging(cockpit);
  await paging?.loadStart(cockpit, paging.task);
});

export const jumpToEnd = onSheet((cockpit, sheet) =>
  updateViewState(cockpit, { cursor: sheet.follows ? null : cursorAt(sheet, Infinity) }),
);

export const jumpToLandmark = onSheet((cockpit, sheet, direction: Direction) => {
  const { cursor, length } = viewport(sheet);
  const next = nextBlockStart(sheet.blocks, cursor, direction, ({ landmark }) => landmark);
  const index = next ?? (direction > 0 ? length - 1 : 0);
  return placeCursor(cockpit, sheet, index, index);
});

/** A click on a row puts the cursor there, and a second one opens it. */
export const clickRow = onSheet((cockpit, sheet, row: number) => {
  const { top, cursor, length } = viewport(sheet);
  const index = clamp(top + row, 0, length - 1);
  return index === cursor ? openBlock(cockpit) : placeCursor(cockpit, sheet, index);
});

export const openBlock = onSheet((cockpit, sheet) => {
  const found = blockAt(sheet.blocks, viewport(sheet).cursor);
  if (!found?.block.folds) return found?.block.action?.run(cockpit);
  const { key } = found.block;
  const { toggled } = sheet.viewState;
  updateViewState(cockpit, {
    cursor: cursorAt(sheet, found.start),
    toggled: toggled.includes(key) ? toggled.filter((other) => other !== key) : [...toggled, key],
  });
});

export function toggleFolds(cockpit: Cockpit): void {
  updateViewState(cockpit, { unfolded: !activeViewState(cockpit.store.getState())?.unfolded, toggled: [] });
}

export function updateViewState({ store }: Cockpit, change: Partial<ViewState>): void {
  const { pager, zoom } = store.getState();
  if (pager) store.setState({ pager: { ...pager, viewState: { ...pager.viewState, ...change } } });
  else if (zoom) store.setState({ zoom: { ...zoom, viewState: { ...zoom.viewState, ...change } } });
}

export function openSearchForm(cockpit: Cockpit): void {
  openForm(cockpit, {
    id: "search",
    title: "Search",
    fields: [{ name: "text", label: "Find", placeholder: "Case counts if you type a capital" }],
    submit({ text = "" }) {
      // Matches unfold, so the cursor is pinned to its block first.
      const sheet = activeSheet(snapshotOf(cockpit));
      if (!sheet || text === "") return;
      cockpit.store.setState({ dialog: null });
      updateViewState(cockpit, { search: searchFor(text), cursor: cursorAt(sheet, viewport(sheet).cursor) });
      void attempt(cockpit, () => findNext(cockpit, 1, true));
    },
  });
}

/** A sheet that grows is searched backwards, from its end. */
export async function findNext(cockpit: Cockpit, step: Direction, fromHere = false): Promise<void> {
  const { pager, zoom } = cockpit.store.getState();
  if (!pager && zoom?.view.loadMatch) await zoom.view.loadMatch(cockpit, step);
  const sheet = activeSheet(snapshotOf(cockpit));
  const search = sheet?.viewState.search;
  if (!sheet || !search) return;
  const direction = sheet.follows === step > 0 ? -1 : 1;
  const from = viewport(sheet).cursor - (fromHere ? direction : 0);
  const rows = matchingRows(sheet.blocks, search.pattern);
  const next = direction > 0 ? rows.find((row) => row > from) : rows.findLast((row) => row < from);
  if (next !== undefined) return revealRow(cockpit, sheet, next);

  const paging = activePaging(cockpit);
  if (paging) hint(cockpit, "Searching…");
  const key = await paging?.findMatch(cockpit, paging.task, search.pattern, direction);
  const further = key ? activeSheet(snapshotOf(cockpit)) : null;
  if (further) {
    const start = withOffsets(further.blocks).find(({ block }) => block.key === key)?.start ?? 0;
    const matches = matchingRows(further.blocks, search.pattern);
    return revealRow(cockpit, further, matches.find((row) => row >= start) ?? matches.at(-1) ?? start);
  }
  const first = fromHere ? rows.at(direction > 0 ? 0 : -1) : undefined;
  if (first !== undefined) return revealRow(cockpit, sheet, first);
  const what = rows.length > 0 ? "more matches" : "match";
  hint(cockpit, `No ${what} for "${search.text}" ${direction > 0 ? "below" : "above"}.`);
}

export const toggleMark = onSheet((cockpit, sheet) => {
  const mark = sheet.viewState.mark ? null : rowRefAt(sheet.blocks, viewport(sheet).cursor);
  updateViewState(cockpit, { mark });
});

/** Copies the original text of whole blocks, without the wrapping. */
export const copy = onSheet(async (cockpit, sheet) => {
  const { from, to } = markedRange(sheet);
  const blocks = blocksBetween(sheet.blocks, from, to + 1).map(({ block }) => block);
  const own = blocks.length === 1 ? blocks[0]?.copyText : undefined;
  const raw =
    typeof own === "function" ? await own(cockpit) : (own ?? blocks.map(({ text }) => text).join("\n"));
  // Escaped, because it may be pasted into a terminal.
  const text = printable(raw.replaceAll("\r\n", "\n"));
  cockpit.host.copy(text);
  updateViewState(cockpit, { mark: null });
  hint(cockpit, `Copied ${plural(text.trimEnd().split("\n").length, "line")}.`);
});

/** How to load more, if the active sheet holds only a window of its content. */
function activePaging({ store }: Cockpit): (NonNullable<View["paging"]> & { task: Task }) | null {
  const state = store.getState();
  const task = selectedTask(state);
  const paging = state.pager ? undefined : state.zoom?.view.paging;
  return task && paging ? { ...paging, task } : null;
}

/** Moves the cursor to a row. On the last row of a growing sheet it follows the end, and near an edge more is loaded. */
async function placeCursor(cockpit: Cockpit, sheet: Sheet, index: number, top?: number): Promise<void> {
  const { length, cursor: from } = viewport(sheet);
  const atEnd = sheet.follows && index >= length - 1 && cockpit.live.getState().pinned === null;
  updateViewState(cockpit, { cursor: atEnd ? null : cursorAt(sheet, index, top) });
  const direction = index > from ? 1 : -1;
  const left = direction > 0 ? length - index : index;
  const paging = activePaging(cockpit);
  if (left < 2 * sheet.height) await paging?.loadMore(cockpit, paging.task, direction);
}

/** Makes an action that gets the active sheet, and does nothing without one. */
function onSheet<Rest extends unknown[]>(
  act: (cockpit: Cockpit, sheet: Sheet, ...rest: Rest) => Promise<void> | void,
): (cockpit: Cockpit, ...rest: Rest) => Promise<void> | void {
  return (cockpit, ...rest) => {
    const sheet = activeSheet(snapshotOf(cockpit));
    return sheet ? act(cockpit, sheet, ...rest) : undefined;
  };
}

/** Puts the cursor on a row, and scrolls only if it is out of sight. */
export function revealRow(cockpit: Cockpit, sheet: Sheet, row: number): void {
  const { top } = viewport(sheet);
  const isVisible = row >= top && row < top + sheet.height;
  hint(cockpit, null);
  updateViewState(cockpit, {
    cursor: cursorAt(sheet, row, isVisible ? top : row - Math.floor(sheet.height / 2)),
  });
}
