import type { NewEvent } from "../../../protocol/events.ts";
import { isActive } from "../../../protocol/task-states.ts";
import type { Caller } from "../caller.ts";
import type { Job } from "../../workspace/task-handle.ts";
import { sendBackToWork } from "../steering.ts";
import { takeBase } from "./rebase.ts";
import { takeEdits } from "./take-edits.ts";

// Work from outside is queued in the journal, and the loop takes it in. So it never meets a command half-way.

/** The calls of a reply were written for the files as they were, so they go first. */
export function mayTakeIncoming({ task, session, role }: Job): boolean {
  return Boolean(task.incoming?.length) && role === "coder" && !session?.calls.length;
}

export async function takeIncoming(job: Job, signal: AbortSignal): Promise<void> {
  await job.engine.journal.until(() => !job.execution.attached && !job.execution.step, signal);
  signal.throwIfAborted();
  const [incoming] = job.task.incoming ?? [];
  if (incoming) await (incoming.kind === "base" ? takeBase(job, incoming) : takeEdits(job, incoming));
}

/** Records `events`, and gets the loop going for them. A task that the person has stopped keeps them until it goes on. */
export async function carryOn(job: Job, caller: Caller, events: () => NewEvent[]): Promise<string[]> {
  const { alias, state } = job.task;
  const [approval] = job.approvals;
  if (!isActive(state) && state !== "paused" && !approval) return sendBackToWork(job, caller, events);
  job.engine.journal.append(...events());
  if (approval) return [`That is queued until ${approval.alias} is answered.`];
  return state === "paused" ? [`That is queued until \`pitwall resume ${alias}\`.`] : [];
}
