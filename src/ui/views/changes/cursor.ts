import { reviewOf } from "../../../protocol/changes.ts";
import type { FileStat } from "../../../protocol/commands/diff.ts";
import { hint } from "../../actions/feedback.ts";
import { revealRow, updateViewState } from "../../actions/sheet.ts";
import { activeSheet } from "../../render/scene.ts";
import {
  type ChangeBlock,
  foldKey,
  isUnfolded,
  shownChanges,
  type ShownChanges,
} from "../../state/changes.ts";
import { keyOf } from "../../state/keymap.ts";
import { memoize } from "../../state/memo.ts";
import { blockAt, cursorAt, nextBlockStart, type Sheet, viewport, withOffsets } from "../../state/sheet.ts";
import { type Cockpit, type Direction, type Snapshot, snapshotOf } from "../../state/store.ts";
import { clamp } from "../../terminal/layout.ts";

// Where the cursor is among the files, and moving it by file and by hunk.

export interface Position extends ShownChanges {
  sheet: Sheet;
  block: ChangeBlock | undefined;
  /** Of the cursor's file in `diff.files`, or -1 outside any. */
  index: number;
}

export const indexesOf = memoize((files: FileStat[]) => new Map(files.map((file, index) => [file, index])));

export function positionIn(snapshot: Snapshot): Position | null {
  const shown = snapshot.state.pager ? null : shownChanges(snapshot);
  const sheet = shown && activeSheet(snapshot);
  if (!shown || !sheet) return null;
  const block: ChangeBlock | undefined = blockAt(sheet.blocks, viewport(sheet).cursor)?.block;
  const index = block?.file && indexesOf(shown.diff.files).get(block.file);
  return { ...shown, sheet, block, index: index ?? -1 };
}

/** Makes an action that gets the cursor's position, and does nothing until the changes are loaded. */
export function atCursor<Rest extends unknown[]>(
  act: (cockpit: Cockpit, position: Position, ...rest: Rest) => Promise<void> | void,
): (cockpit: Cockpit, ...rest: Rest) => Promise<void> | void {
  return (cockpit, ...rest) => {
    const position = positionIn(snapshotOf(cockpit));
    return position ? act(cockpit, position, ...rest) : undefined;
  };
}

export function headingRow({ blocks }: Sheet, wanted: FileStat | undefined): number | undefined {
  return (
    wanted && withOffsets(blocks).find(({ block }: { block: ChangeBlock }) => block.file === wanted)?.start
  );
}

export const goToFile = atCursor((cockpit, { sheet }, file: FileStat | undefined) => {
  const row = headingRow(sheet, file);
  if (row !== undefined) updateViewState(cockpit, { cursor: cursorAt(sheet, row, row) });
});

export const stepFiles = atCursor((cockpit, { diff: { files }, index }, distance: number) =>
  goToFile(cockpit, files[clamp(index + distance, 0, files.length - 1)]),
);

/** Moves on from a file that is about to go: to the next one's heading, or from the last to the one before. */
export const leaveFile = atCursor((cockpit, { sheet, diff: { files }, index }, file: FileStat) => {
  const row = files[index] === file ? headingRow(sheet, files[index + 1] ?? files[index - 1]) : undefined;
  if (row !== undefined) updateViewState(cockpit, { cursor: cursorAt(sheet, row) });
});

export const stepHunks = atCursor((cockpit, { sheet }, direction: Direction) => {
  const row = nextBlockStart(
    sheet.blocks,
    viewport(sheet).cursor,
    direction,
    ({ stop }: ChangeBlock) => stop,
  );
  if (row === undefined) return hint(cockpit, `No more changes ${direction > 0 ? "below" : "above"}.`);
  revealRow(cockpit, sheet, row);
});

export const toggleFold = atCursor((cockpit, { task, sheet, viewState }, file: FileStat) => {
  const [key, { toggled }] = [foldKey(file), viewState];
  const { top, cursor } = viewport(sheet);
  // Lines that unfold below the screen would go unnoticed.
  const lowest = isUnfolded(file, reviewOf(task), viewState) ? sheet.height : Math.floor(sheet.height / 2);
  updateViewState(cockpit, {
    cursor: cursorAt(sheet, cursor, Math.max(top, cursor - lowest)),
    toggled: toggled.includes(key) ? toggled.filter((other) => other !== key) : [...toggled, key],
  });
});

export const toggleFilter = atCursor((cockpit, { task, loaded: { recent }, viewState: { filtered } }) => {
  if (!filtered && !recent) return hint(cockpit, `This is your first look at ${task.alias}'s changes.`);
  if (!filtered && recent?.files.length === 0)
    return hint(cockpit, "Nothing has changed since your last look.");
  updateViewState(cockpit, { filtered: !filtered, cursor: null, mark: null });
});

export const toggleFileList = atCursor((cockpit, { viewState: { sidebarHidden } }) => {
  updateViewState(cockpit, { sidebarHidden: !sidebarHidden });
  if (!sidebarHidden)
    hint(cockpit, `${keyOf(cockpit.store.getState(), "changes.list")} shows the list again.`);
});
