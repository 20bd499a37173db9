import type { Results } from "../../../protocol/commands.ts";
import { Failure } from "../../../protocol/failure.ts";
import { plural } from "../../../protocol/text.ts";
import type { Caller, Job } from "../../tasks/job.ts";
import { queueWork, queueEdits } from "../../tasks/steering.ts";
import { withWorktree } from "./follow.ts";

/** Gives the agent what the person has changed in the task's worktree, and sets it to work on that. */
export async function sendEdits(job: Job, caller: Caller): Promise<Omit<Results["editor.send"], "task">> {
  const { folder, upheaval } = await withWorktree(job, async (worktree) => ({
    folder: worktree.folder,
    upheaval: worktree.exists ? await worktree.upheaval() : null,
  }));
  if (upheaval !== null) throw new Failure("failed", `${upheaval} Nothing was sent.`);
  await queueEdits(job, caller.actor);
  // Also those that were queued when the task could not be started.
  const queued = (job.task.incoming ?? []).flatMap((incoming) =>
    incoming.kind === "edits" ? [incoming] : [],
  );
  if (queued.length === 0) return { files: [], summary: `No new edits in ${folder}`, notices: [] };
  const changed = await Promise.all(queued.map(({ from, to }) => job.store.changedFiles(from, to)));
  const files = [...new Set(changed.flat())];
  const summary = `Your edits to ${plural(files.length, "file")} go to ${job.task.alias}'s agent.`;
  return { files, summary, notices: await queueWork(job, caller, () => []) };
}
