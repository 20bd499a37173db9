import type { Task } from "./state.ts";

// The one place that reads a task's mode, plan and parent to say what kind it is.
// What each kind does is in `engine/tasks/kinds`.

/** How the person chose to work with the agent. An `environment` task only works out the set-up and the check. */
export const TASK_MODES = ["question", "pairing", "hands-off", "environment"] as const;

export type TaskMode = (typeof TASK_MODES)[number];

/** From the one that asks most to the one that never does. */
export const APPROVAL_MODES = ["strict", "accept-edits", "normal", "auto"] as const;

export type KindName = TaskMode | "terminal" | "plan" | "subtask" | "race" | "attempt" | "case";

export function kindOf(
  task: Pick<Task, "binding" | "mode" | "plan" | "parent" | "race" | "isAttempt" | "eval">,
): KindName {
  if (task.eval) return "case";
  if (!isRoot(task)) return task.isAttempt ? "attempt" : "subtask";
  if (isRacing(task)) return "race";
  if (task.binding.agent?.program?.terminal) return "terminal";
  return task.plan === null ? task.mode : "plan";
}

/** It has attempts, and none is picked yet. After a pick, it is a task like any other. */
export function isRacing({ race }: Pick<Task, "race">): boolean {
  return race?.picked === null;
}

/** A task that the person started. It has the branch and the budget, which the tasks under it share. */
export function isRoot({ parent }: Pick<Task, "parent">): boolean {
  return parent === null;
}
