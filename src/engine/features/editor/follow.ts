import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { KeyedMutex } from "../../base/locks.ts";
import type { Engine } from "../../server/engine.ts";
import { moveCheckout, recoverMove } from "../../services/git/move-checkout.ts";
import { MoveBlocked } from "../../services/git/move-plan.ts";
import type { Job } from "../../tasks/job.ts";
import { lastCheckpoint } from "../../workspace/clone.ts";
import { Worktree } from "./worktree.ts";

/** By task. */
const locks = new KeyedMutex();

const NEW_FILES = new Set(["workspace.checkpointed", "workspace.reset", "work.accepted", "subtask.merged"]);

/** Making, moving, sending and removing a task's worktree happen one at a time. */
export function withWorktree<Result>(
  job: Job,
  use: (worktree: Worktree) => Promise<Result>,
): Promise<Result> {
  return locks.run(job.task.id, async () => {
    const worktree = new Worktree(job);
    // Half of a move that a kill cut off would pass for the person's edits.
    const settled = worktree.exists ? await recoverMove(job.store, worktree) : null;
    if (settled?.outcome === "finished") await worktree.agreeOn(settled.target);
    return use(worktree);
  });
}

export async function openWorktree(job: Job): Promise<{ folder: string; notices: string[] }> {
  job.assertAllows("edit");
  const { alias } = job.task;
  if (job.task.state !== "done" && !isCoordinating(job.task)) await job.workspace.latestCheckpoint();
  return withWorktree(job, async (worktree) => {
    if (!worktree.exists) await worktree.create(await latestWork(job));
    const obstacle = await follow(job, worktree);
    const notices = obstacle === null ? [] : [`The folder is behind the agent's work. ${obstacle}`];
    return { folder: worktree.folder, notices };
  });
}

/** Keeps every worktree at its task's latest checkpoint. */
export function keepWorktreesCurrent({ journal, scheduler }: Engine): void {
  journal.onEvent((event) => {
    if (!NEW_FILES.has(event.type) || !("task" in event)) return;
    const job = scheduler.jobOf(event.task);
    if (!new Worktree(job).exists) return;
    withWorktree(job, async (worktree) => worktree.exists && follow(job, worktree)).catch((error: unknown) =>
      console.error("Could not update a worktree:", error),
    );
  });
}

/** Returns what of the person's is in the way, if anything. Then nothing changes. */
async function follow(job: Job, worktree: Worktree): Promise<string | null> {
  // Until the agent has the edits that were sent, its files would undo them here.
  if (job.task.incoming?.some(({ kind }) => kind === "edits")) return null;
  const [target, agreed] = await Promise.all([latestWork(job), worktree.agreed()]);
  if (target === agreed) return null;
  const upheaval = await worktree.upheaval();
  if (upheaval !== null) return upheaval;
  const unsent = `It stays so until the agent has your edits: pitwall open ${job.task.alias} --send`;
  if ((await worktree.resolve("HEAD")) !== agreed) return unsent;
  const changed = await job.store.changedFiles(agreed, target);
  const changesRules = changed.some((file) => path.posix.basename(file) === ".gitignore");
  const untracked = changesRules ? new Set(await worktree.untracked()) : null;
  const move = (from: string, to: string): Promise<void> =>
    moveCheckout(job.store, worktree, { branch: worktree.branch, head: from, target: to });
  try {
    await move(agreed, target);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return error instanceof MoveBlocked ? (error.ignored ?? unsent) : error.message;
  }
  // Or the agent could have the person's `.env` sent to it, as an edit.
  const exposed = untracked && (await worktree.untracked()).find((file) => !untracked.has(file));
  if (exposed) {
    await move(target, agreed);
    return `That no longer ignores your ${exposed}, which would then be sent to the agent. Move or delete the file.`;
  }
  await worktree.agreeOn(target);
  return null;
}

/** The branch's own commit where that has the latest files, since it has the better history. */
async function latestWork(job: Job): Promise<string> {
  const { task, store } = job;
  const checkpoint = lastCheckpoint(job);
  const tip = task.head ?? task.base.commit;
  return isCoordinating(task) || (await store.changedFiles(tip, checkpoint)).length === 0 ? tip : checkpoint;
}
