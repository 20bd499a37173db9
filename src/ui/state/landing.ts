import { actionsOf } from "../../protocol/present/actions.ts";
import { isRacing } from "../../protocol/kinds.ts";
import { changedNothing } from "../../protocol/landing.ts";
import type { Task } from "../../protocol/state.ts";
import type { CockpitState } from "./store.ts";

// The tasks that the person has marked for landing, and the queue that is under way. Tasks are named by global id.

export interface LandingState {
  /** In the order in which they were marked. */
  marked: string[];
  /** The queue that is under way, and the index of the task that is landing. */
  running: { tasks: string[]; at: number } | null;
  /** The task that stopped the last queue, if its agent can mend that, and the error as it is shown. */
  stopped: { task: string; error: string } | null;
  /** Edited messages of tasks that have yet to land. */
  messages: Partial<Record<string, string>>;
}

export const NO_LANDING: LandingState = { marked: [], running: null, stopped: null, messages: {} };

/** Without those that have left the list, as by landing. */
export function markedTasks({ landing, engine }: CockpitState): Task[] {
  return landing.marked.flatMap((id) => engine.tasks[id] ?? []).filter(({ archived }) => !archived);
}

/** A task's place in the queue, such as "#2", or "landing". Empty if it has none. */
export function queueMark(state: CockpitState, task: Task): string {
  const { running } = state.landing;
  if (running?.tasks[running.at] === task.id) return "landing";
  const place = markedTasks(state).findIndex(({ id }) => id === task.id) + 1;
  return place > 0 ? `#${place}` : "";
}

/** Such as "landing t2 (2 of 3)". Null while nothing lands. */
export function landingProgress({ landing: { running }, engine }: CockpitState): string | null {
  if (!running) return null;
  const { tasks, at } = running;
  const count = tasks.length > 1 ? ` (${at + 1} of ${tasks.length})` : "";
  return `landing ${engine.tasks[tasks[at] ?? ""]?.alias ?? ""}${count}`;
}

/** True, or why not. */
export function mayLand(task: Task): true | string {
  if (task.isAttempt || isRacing(task)) return "Pick an attempt first. Then its task can land.";
  if (task.state !== "done" || !actionsOf(task).lands) return `${task.alias} has no finished work to land.`;
  return !changedNothing(task) || `${task.alias} changed no files, so there is nothing to land.`;
}
