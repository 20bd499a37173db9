import { type DiffLine, isViewed, type Review, type Sides } from "../../protocol/changes.ts";
import type { PlacedComment } from "../../protocol/commands/changes.ts";
import type { FileStat } from "../../protocol/commands/diff.ts";
import type { ChangedFile } from "../../protocol/present/diff.ts";
import type { Task } from "../../protocol/state.ts";
import type { CheckRun } from "../../protocol/views.ts";
import { memoizeByArguments } from "./memo.ts";
import { selectedTask } from "./selection.ts";
import type { Block, ViewState } from "./sheet.ts";
import type { Snapshot } from "./store.ts";

// What the Changes view has loaded, and which of its files are folded.

/** Null for a patch that is too large to show. */
export type FilePatch = Pick<ChangedFile, "hunks" | "patch"> | null;

export interface Diff {
  sides: Sides;
  /** A file stays the same object from one load to the next, until it changes. */
  files: FileStat[];
  comments: PlacedComment[];
}

export interface LoadedChanges {
  task: string;
  whole: Diff;
  /** What has changed since the last look. Null before the first. */
  recent: Diff | null;
  lastCheck: CheckRun | undefined;
  /** Only of files that have been near the screen, the oldest first. */
  patches: ReadonlyMap<FileStat, FilePatch>;
}

export interface ShownChanges {
  task: Task;
  loaded: LoadedChanges;
  /** `recent` while the view is filtered, and otherwise `whole`. */
  diff: Diff;
  viewState: ViewState;
}

/** A block of the Changes view, and what the keys act on there. */
export interface ChangeBlock extends Block {
  file?: FileStat;
  /** A line of a hunk. For a row that has no number, the hunk's first. */
  line?: DiffLine;
  comment?: PlacedComment;
  /** The keys for hunks stop here: at a hunk's first change, a comment, or a file whose hunks are not shown. */
  stop?: boolean;
  /** The heading of an unfolded file whose patch is not loaded. */
  pending?: boolean;
}

/** Null unless the zoomed task's changes are loaded. */
export function shownChanges({ state, live: { changes: loaded } }: Snapshot): ShownChanges | null {
  const task = selectedTask(state);
  if (!state.zoom || !loaded || loaded.task !== task?.id) return null;
  const { viewState } = state.zoom;
  return { task, loaded, viewState, diff: diffFor(loaded, viewState) };
}

export function diffFor({ whole, recent }: LoadedChanges, { filtered }: ViewState): Diff {
  return filtered && recent ? recent : whole;
}

/** Its entry in `toggled`. A fold is of one version of a file, so that it cannot hide a later change. */
export function foldKey({ path, blob, mode }: FileStat): string {
  return `${mode} ${blob} ${path}`;
}

export function isUnfolded(file: FileStat, review: Review, { unfolded, toggled }: ViewState): boolean {
  const byDefault = unfolded || (file.generated === null && !isViewed(review, file));
  return byDefault !== (toggled.length > 0 && toggled.includes(foldKey(file)));
}

export function hasLines({ added, removed }: FileStat): boolean {
  return added + removed > 0;
}

export const viewedCount = memoizeByArguments(
  (files: FileStat[], review: Review) => files.filter((file) => isViewed(review, file)).length,
);
