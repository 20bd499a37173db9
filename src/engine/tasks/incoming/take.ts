import type { Job } from "../job.ts";
import { takeBase } from "./rebase.ts";
import { takeEdits } from "./take-edits.ts";

// Work from outside is queued in the journal, and the loop takes it in. So it never meets a command half-way.

/** The calls of a reply were written for the files as they were, so they go first. */
export function mayTakeIncoming({ task, session, role }: Job): boolean {
  return Boolean(task.incoming?.length) && role === "coder" && !session?.calls.length;
}

export async function takeIncoming(job: Job, signal: AbortSignal): Promise<void> {
  await job.journal.until(() => !job.execution.attached && !job.execution.step, signal);
  signal.throwIfAborted();
  const [incoming] = job.task.incoming ?? [];
  if (incoming) await (incoming.kind === "base" ? takeBase(job, incoming) : takeEdits(job, incoming));
}
