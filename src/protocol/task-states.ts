export const TASK_STATES = ["queued", "running", "waiting", "paused", "done", "failed", "cancelled"] as const;

export type TaskState = (typeof TASK_STATES)[number];

/**
 * What a task in the state `waiting` waits for: the answer to an approval, the person's turn in a pairing task,
 * an instruction after an interrupt, or one of its subtasks. Its `reason` says the same in words, for display only.
 */
export const WAITS = ["approval", "turn", "instruction", "subtask"] as const;

export type Wait = (typeof WAITS)[number];

/** Every way back to work leads through `queued`, where a task gets its place in the pool. */
const TRANSITIONS: Record<TaskState, readonly TaskState[]> = {
  queued: ["running", "waiting", "paused", "cancelled"],
  running: ["waiting", "paused", "done", "failed", "cancelled"],
  waiting: ["queued", "paused", "cancelled"],
  paused: ["queued", "cancelled"],
  done: ["queued"],
  failed: ["queued"],
  cancelled: ["queued"],
};

export function canMove(from: TaskState, to: TaskState): boolean {
  return TRANSITIONS[from].includes(to);
}

/** The engine carries the task on by itself. */
export function isActive(state: TaskState): boolean {
  return state === "queued" || state === "running";
}

export function isFinished(state: TaskState): boolean {
  return state === "done" || state === "failed" || state === "cancelled";
}
