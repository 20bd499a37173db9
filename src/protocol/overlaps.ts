import { isRoot } from "./kinds.ts";
import { rootOf } from "./plan.ts";
import { executionOf, type State, type Task } from "./state.ts";

// How a task's unlanded work compares with that of the other tasks, and with its base.

export interface Overlap {
  /** The other task's alias. */
  task: string;
  /** What both change: the first 100, and past that `moreFiles` counts the rest. */
  files: string[];
  moreFiles?: number;
  /** A trial merge of the two has conflicts. Null while it has not been tried. */
  conflicts: boolean | null;
}

export interface Conflict {
  /** A task's alias, or the name of the base, such as `main`. */
  with: string;
  isBase: boolean;
  files: string[];
  moreFiles?: number;
}

export interface Diffstat {
  files: number;
  added: number;
  removed: number;
}

export interface Comparison {
  overlaps: Overlap[];
  /** Where the trial merges failed: with the base first, then with tasks. */
  conflicts: Conflict[];
  /** Of the latest checkpoint. Null for a task without unlanded changes. */
  diffstat: Diffstat | null;
  /** The three above are from an earlier comparison, or empty for lack of one: the reply did not wait for a new one. */
  overlapsStale?: true;
}

export const NOTHING_TO_COMPARE: Comparison = { overlaps: [], conflicts: [], diffstat: null };

/** Whether asking again could tell more, though no work has changed. */
export function isIncomplete({ overlaps, overlapsStale }: Comparison): boolean {
  return overlapsStale ?? overlaps.some(({ conflicts }) => conflicts === null);
}

/** A task that the person started, and that may yet land something. */
export function isUnlanded(task: Task): boolean {
  const { state, head, landed, archived } = task;
  const isOver = state === "cancelled" || (state === "done" && (head === null || head === landed));
  return isRoot(task) && !archived && !isOver;
}

/** Changes whenever a comparison may have, except when a base branch moves outside pitwall. */
export function workVersion(state: State): string {
  return Object.values(state.tasks)
    .filter((task) => isUnlanded(rootOf(state, task)))
    .map((task) => {
      const { id, head, base, merging, landed, incoming } = task;
      const checkpoint = executionOf(state, task)?.checkpoint;
      const isStopped = task.state === "done" || task.state === "cancelled";
      return JSON.stringify([id, head, base, merging, landed, incoming?.length, checkpoint, isStopped]);
    })
    .join();
}
