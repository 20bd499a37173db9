import type { Task } from "../../protocol/state.ts";
import { clamp, scrollTop } from "../layout.ts";
import { selectedTask } from "../roster.ts";
import { frontReader, frontSheet, updateReader } from "../sheets/front.ts";
import { type Sheet, blockAt, cursorAt, placed, viewport } from "../sheets/sheet.ts";
import { type Cockpit, momentOf } from "../store.ts";
import type { Direction, View } from "../views/view.ts";

/** The task and the means to load more, when the sheet in front holds only a stretch of what there is. */
export function beyondSheet({ store }: Cockpit): (NonNullable<View["beyond"]> & { task: Task }) | null {
  const state = store.getState();
  const task = selectedTask(state);
  const beyond = state.pager ? undefined : state.zoom?.view.beyond;
  return task && beyond ? { ...beyond, task } : null;
}

/** Puts the cursor on a row. On a growing sheet's last row it follows, and near an edge more is loaded. */
async function place(cockpit: Cockpit, sheet: Sheet, index: number, top?: number): Promise<void> {
  const { length, cursor: from } = viewport(sheet);
  const atEnd = sheet.follows && index >= length - 1 && cockpit.live.getState().pinned === null;
  updateReader(cockpit, { cursor: atEnd ? null : cursorAt(sheet, index, top) });
  const direction = index > from ? 1 : -1;
  const left = direction > 0 ? length - index : index;
  const beyond = beyondSheet(cockpit);
  if (left < 2 * sheet.height) await beyond?.reach(cockpit, beyond.task, direction);
}

function onSheet<Rest extends unknown[]>(
  act: (cockpit: Cockpit, sheet: Sheet, ...rest: Rest) => Promise<void> | void,
): (cockpit: Cockpit, ...rest: Rest) => Promise<void> | void {
  return (cockpit, ...rest) => {
    const sheet = frontSheet(momentOf(cockpit));
    return sheet ? act(cockpit, sheet, ...rest) : undefined;
  };
}

export const moveCursor = onSheet((cockpit, sheet, rows: number) =>
  place(cockpit, sheet, viewport(sheet).cursor + rows),
);

/** Moves the view, and the cursor with it. */
export const scrollRows = onSheet((cockpit, sheet, rows: number) => {
  const { top, cursor, length } = viewport(sheet);
  const next = scrollTop(top + rows, length, sheet.height);
  const reachesEnd = sheet.follows && rows > 0 && next + sheet.height >= length;
  return place(cockpit, sheet, reachesEnd ? length : cursor + (next - top || rows), next);
});

export const scrollPages = onSheet((cockpit, { height }, pages: number) =>
  scrollRows(cockpit, pages * Math.max(1, height - 1)),
);

export const jumpToStart = onSheet(async (cockpit, sheet) => {
  const start = { key: "", row: 0, index: 0, above: 0 };
  updateReader(cockpit, { cursor: sheet.follows ? start : null });
  const beyond = beyondSheet(cockpit);
  await beyond?.start(cockpit, beyond.task);
});

export const jumpToEnd = onSheet((cockpit, sheet) =>
  updateReader(cockpit, { cursor: sheet.follows ? null : cursorAt(sheet, Infinity) }),
);

export const jumpToLandmark = onSheet((cockpit, sheet, direction: Direction) => {
  const { cursor, length } = viewport(sheet);
  const starts = placed(sheet.blocks).flatMap(({ block, start }) => (block.landmark ? start : []));
  const next =
    direction > 0 ? starts.find((start) => start > cursor) : starts.findLast((start) => start < cursor);
  const index = next ?? (direction > 0 ? length - 1 : 0);
  return place(cockpit, sheet, index, index);
});

/** A click on a row puts the cursor there, and a second one opens it. */
export const clickRow = onSheet((cockpit, sheet, row: number) => {
  const { top, cursor, length } = viewport(sheet);
  const index = clamp(top + row, 0, length - 1);
  return index === cursor ? openBlock(cockpit) : place(cockpit, sheet, index);
});

export const openBlock = onSheet((cockpit, sheet) => {
  const found = blockAt(sheet.blocks, viewport(sheet).cursor);
  if (!found?.block.folds) return found?.block.action?.run(cockpit);
  const { key } = found.block;
  const { toggled } = sheet.reader;
  updateReader(cockpit, {
    cursor: cursorAt(sheet, found.start),
    toggled: toggled.includes(key) ? toggled.filter((other) => other !== key) : [...toggled, key],
  });
});

export function toggleFolds(cockpit: Cockpit): void {
  updateReader(cockpit, { unfolded: !frontReader(cockpit.store.getState())?.unfolded, toggled: [] });
}
