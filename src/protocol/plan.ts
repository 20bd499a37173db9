import { isRacing } from "./kinds.ts";
import type { State, Task, TaskState } from "./state.ts";
import type { Subtask } from "./values.ts";

// A subtask that has been started is a task of its own, with a `parent`. The parent holds the plan.

export interface PlanEntry extends Omit<Subtask, "check"> {
  /** Null for the first part of a subtask that was split: the check stays with the rest. */
  check: string | null;
  /** The task that works on it. */
  task: string | null;
  merged: boolean;
}

export interface Plan {
  /** The initializer drafts and proposes; the person accepts; subtasks run; then the task is an ordinary one again. */
  stage: "drafting" | "proposed" | "running" | "finished";
  setup: string | null;
  hosts: string[];
  entries: PlanEntry[];
  /** The initializer's commit, once the plan is accepted. */
  start: string | null;
  /** The task's own check passed before any subtask, so no merge may break it. */
  keepsCheck: boolean;
}

export interface SubtaskView extends Omit<PlanEntry, "task" | "merged"> {
  /** `blocked`: something that it needs has stopped. */
  state: TaskState | "open" | "blocked";
  /** The id by which commands reach it, once it has started. */
  task: string | null;
  reason: string | null;
  /** The handover note. */
  note: string | null;
}

/** Its own agent is idle while the agents of its subtasks or attempts work. */
export function isCoordinating(task: Task): boolean {
  return task.plan?.stage === "running" || isRacing(task);
}

export function rootOf(state: State, task: Task): Task {
  return state.tasks[task.parent ?? ""] ?? task;
}

/** The task that has this one's agent, check and findings: a subtask's root, and otherwise the task itself. */
export function ownerOf(state: State, task: Task): Task {
  return task.isAttempt ? task : rootOf(state, task);
}

/** Its subtasks, or its attempts. */
export function childrenOf(state: State, { plan, race }: Task): Task[] {
  const ids = race?.attempts ?? plan?.entries.map(({ task }) => task) ?? [];
  return ids.flatMap((id) => state.tasks[id ?? ""] ?? []);
}

export function subtaskViews(state: State, { plan }: Task): SubtaskView[] {
  const entries = new Map(plan?.entries.map((entry) => [entry.id, entry]));
  const blockers = new Map<string, string | undefined>();
  /** The subtask that has stopped, and so holds this one up. */
  function blockerOf(id: string): string | undefined {
    const entry = entries.get(id);
    const child = state.tasks[entry?.task ?? ""];
    if (child) return ["waiting", "failed", "cancelled"].includes(child.state) ? id : undefined;
    if (!blockers.has(id)) blockers.set(id, entry?.needs.map(blockerOf).find(Boolean));
    return blockers.get(id);
  }
  return [...entries.values()].map(({ task, merged, ...entry }) => {
    const child = state.tasks[task ?? ""];
    if (child)
      return {
        ...entry,
        state: merged ? "done" : child.state,
        task: child.alias,
        reason: child.reason,
        note: merged ? child.result : null,
      };
    const blocker = blockerOf(entry.id);
    return {
      ...entry,
      state: blocker ? "blocked" : "open",
      task: null,
      reason: blocker ? `It needs ${blocker}.` : null,
      note: null,
    };
  });
}

/** The subtasks that the person has cancelled, and all that need them. */
export function droppedSubtasks(state: State, { plan }: Task): Set<string> {
  const entries = plan?.entries ?? [];
  const dropped = new Set(
    entries.filter(({ task }) => state.tasks[task ?? ""]?.state === "cancelled").map(({ id }) => id),
  );
  for (const id of dropped) for (const entry of entries) if (entry.needs.includes(id)) dropped.add(entry.id);
  return dropped;
}
