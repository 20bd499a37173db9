import type { JournalEvent } from "../../../protocol/events.ts";
import { rootOf } from "../../../protocol/plan.ts";
import type { State, Task } from "../../../protocol/state.ts";
import type { ApprovalRequest } from "../../../protocol/values.ts";

/**
 * It goes through other people's servers to a locked screen. So it holds the task's title and pitwall's
 * own words, and never a command, an output or anything else that an agent wrote.
 */
export interface Notification {
  event: "approval" | "waiting" | "paused" | "done" | "failed" | "cancelled" | "test";
  task: string | null;
  project: string | null;
  title: string;
  message: string;
}

const ASKS: Record<Exclude<ApprovalRequest["kind"], "memory">, string> = {
  command: "asks to run a command",
  edit: "asks to edit a file",
  host: "asks to reach a new host",
  plan: "has a plan for you to approve",
  question: "has a question",
  check: "needs your judgement on its check",
};

/** Null when the event neither needs the person nor ends a task. `state` has the event in it. */
export function notificationOf(state: State, event: JournalEvent): Notification | null {
  const task = "task" in event ? state.tasks[event.task] : undefined;
  if (!task) return null;
  const root = rootOf(state, task);
  const project = state.projects[root.project]?.name ?? null;
  const about = (kind: Notification["event"], news: string): Notification => ({
    event: kind,
    task: root.alias,
    project,
    title: `${root.alias} ${news}`,
    message: `${root.title} (${project ?? ""})`,
  });

  if (event.type === "approval.requested" && event.approval.kind !== "memory")
    return about("approval", ASKS[event.approval.kind]);
  if (event.type !== "task.moved" || task !== root) return null;
  switch (event.state) {
    case "done":
      if (task.mode === "question") return about("done", "has an answer");
      return about("done", task.verified ? "is done, and its check passed" : "is done, not verified");
    case "failed":
      return about("failed", "failed");
    case "cancelled":
      return about("cancelled", "was cancelled");
    // Whoever stopped a task knows that it waits.
    case "paused":
      return event.by ? null : about("paused", "is paused, and needs you");
    case "waiting":
      return event.by || hasAsked(state, root) ? null : about("waiting", "waits for you");
    default:
      return null;
  }
}

function hasAsked(state: State, root: Task): boolean {
  return Object.values(state.approvals).some(
    ({ task, kind }) => kind !== "memory" && (state.tasks[task]?.parent ?? task) === root.id,
  );
}
