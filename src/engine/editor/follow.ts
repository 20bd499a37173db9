import { Failure } from "../../protocol/failure.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import type { Engine } from "../engine.ts";
import { moveCheckout } from "../repo/land.ts";
import { inTurn } from "../tasks/in-turn.ts";
import type { Job } from "../tasks/job.ts";
import { refuseQuestion } from "../tasks/modes.ts";
import { lastCheckpoint } from "../workspaces/clone.ts";
import { Worktree } from "./worktree.ts";

const NEW_FILES = new Set(["workspace.checkpointed", "workspace.reset", "work.accepted", "subtask.merged"]);

/** Making, moving, sending and removing a task's worktree happen one at a time. */
export function withWorktree<Result>(
  job: Job,
  use: (worktree: Worktree) => Promise<Result>,
): Promise<Result> {
  return inTurn(`editor ${job.task.id}`, () => use(new Worktree(job)));
}

export async function openWorktree(job: Job): Promise<{ folder: string; notices: string[] }> {
  refuseQuestion(job);
  const { alias, parent } = job.task;
  if (parent !== null) throw new Failure("failed", `${alias} is a subtask. Open ${job.root.alias} instead.`);
  if (job.task.state !== "done" && !isCoordinating(job.task)) await job.workspace.latestCheckpoint();
  return withWorktree(job, async (worktree) => {
    if (!worktree.exists) await worktree.create(await latestWork(job));
    const isCurrent = await follow(job, worktree);
    const behind = `The folder is behind the agent's work, and stays so until it has your edits: pitwall open ${alias} --send`;
    return { folder: worktree.folder, notices: isCurrent ? [] : [behind] };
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

/** False when work of the person's is in the way. Then nothing changes. */
async function follow(job: Job, worktree: Worktree): Promise<boolean> {
  // Until the agent has the edits that were sent, its files would undo them here.
  if (job.task.incoming?.some(({ kind }) => kind === "edits")) return true;
  const [target, agreed] = await Promise.all([latestWork(job), worktree.agreed()]);
  if (target === agreed) return true;
  if ((await worktree.upheaval()) !== null || (await worktree.resolve("HEAD")) !== agreed) return false;
  try {
    await moveCheckout(job.store, worktree, agreed, target);
  } catch (error) {
    if (error instanceof Failure) return false;
    throw error;
  }
  await worktree.agreeOn(target);
  return true;
}

/** The branch's own commit where that has the latest files, since it has the better history. */
async function latestWork(job: Job): Promise<string> {
  const { task, store } = job;
  const checkpoint = lastCheckpoint(job);
  const tip = task.head ?? task.base.commit;
  return isCoordinating(task) || (await store.changedFiles(tip, checkpoint)).length === 0 ? tip : checkpoint;
}
