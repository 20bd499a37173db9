import type { Incoming } from "../branches.ts";
import type { JournalEvent } from "../events.ts";
import type { Task } from "../state.ts";

/** Adds what other people's work and a pull request change in a task. */
export function reduceBranch(task: Task, event: JournalEvent): Task {
  return { ...task, ...changes(task, event) };
}

function changes(task: Task, event: JournalEvent): Partial<Task> {
  switch (event.type) {
    case "incoming.queued":
      return {
        incoming: [...(task.incoming ?? []), event.incoming],
        ...(isFromBranch(event.incoming) && { verified: false, archived: false }),
      };
    case "incoming.taken":
      return {
        incoming: task.incoming?.slice(1),
        head: event.head,
        verified: false,
        // The work holds all that the branch has, so the next result may take its place.
        ...(isFromBranch(event.incoming) && { exported: event.incoming.to }),
        ...(event.base && { base: event.base }),
        // These name commits of the history that was left behind.
        ...(event.rewritten && { merging: null, scriptsFrom: null, landed: null, landedAs: null }),
      };
    case "land.finished":
    case "land.noticed":
      // What stood between the work and the person's branch is over.
      return task.state === "done" && task.landed === task.head ? { reason: null } : {};
    case "pull.linked":
      return { pullRequest: event.pullRequest };
    case "pull.reviewed":
      return { pushWhenDone: true };
    case "pull.answered":
      return { pushWhenDone: false };
    case "task.moved":
      return event.state === "cancelled" ? { pushWhenDone: false } : {};
    case "aside.added":
      return { asides: [...(task.asides ?? []), event.body] };
    case "task.instructed":
    case "task.notified": {
      const asides = (task.asides ?? []).map((body) => ({ kind: "notice" as const, body }));
      return asides.length > 0 ? { news: [...asides, ...task.news], asides: [] } : {};
    }
    case "push.started":
      return { intent: { kind: "push", commit: event.commit } };
    case "push.finished":
      return { intent: null };
    default:
      return {};
  }
}

/** Commits that the person made on the task's branch in their own repository. */
export function isFromBranch(incoming: Incoming): incoming is Extract<Incoming, { kind: "edits" }> {
  return incoming.kind === "edits" && incoming.source === "branch";
}
