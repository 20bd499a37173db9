import type { Job } from "../../tasks/job.ts";
import { withWorktree } from "./follow.ts";
import { LITTER, type Worktree } from "./worktree.ts";

const IGNORED = ["ls-files", "-z", "--others", "--ignored", "--directory"];

/** A sentence about edits from the person's editor that the task's work lacks, or null when there are none. */
export function unsentEdits(job: Job): Promise<string | null> {
  return withWorktree(job, (worktree) => describeUnsent(job, worktree));
}

/** Removes the task's worktree, if it has one. If that would lose anything of the person's, it says why not instead. */
export function removeWorktree(job: Job): Promise<string | null> {
  return withWorktree(job, async (worktree) => {
    const reason = (await describeUnsent(job, worktree)) ?? (await describeIgnored(worktree));
    if (reason === null) await worktree.remove();
    return reason;
  });
}

async function describeUnsent({ task }: Job, worktree: Worktree): Promise<string | null> {
  const isQueued = task.incoming?.some(
    (incoming) => incoming.kind === "edits" && incoming.source === "editor",
  );
  if (!isQueued && !(await worktree.hasUnsent())) return null;
  return `${worktree.folder} has edits of yours that ${task.alias} lacks. Send them with \`pitwall open ${task.alias} --send\`, or undo them there.`;
}

/** git would delete these without a word. */
async function describeIgnored(worktree: Worktree): Promise<string | null> {
  if (!worktree.exists) return null;
  const ignored = await worktree.list([...IGNORED, "--exclude-standard"]);
  const spared = new Set(
    await worktree.list([...IGNORED, ...LITTER.map((pattern) => `--exclude=${pattern}`)]),
  );
  const file = ignored.find((entry) => !spared.has(entry));
  return file === undefined
    ? null
    : `${worktree.folder} holds your ignored ${file}. Move or delete it first.`;
}
