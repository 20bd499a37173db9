import { messageOf } from "../../protocol/failure.ts";
import { isUnlanded } from "../../protocol/overlaps.ts";
import { KeyedMutex } from "../base/locks.ts";
import { exportBranch, isTaskBranch } from "../services/git/branch.ts";
import type { Job } from "./job.ts";
import { guardWork } from "./outgoing.ts";

// A task's branch in the person's repository. It exists from the task's first change until that work has landed.

/** By task. */
const locks = new KeyedMutex();

/** Makes or moves the branch. Returns what stood in the way, if anything. */
export function moveBranch(job: Job, commit: string): Promise<string | null> {
  return locks.run(job.task.id, () => exportWork(job, commit));
}

/** For a task that is back on the list after it had landed. */
export function restoreBranch(job: Job): Promise<string | null> {
  return locks.run(job.task.id, async () => {
    const { head, landed, exported, intent } = job.task;
    const wasRemoved = head !== null && head === landed && exported === null;
    return wasRemoved && intent === null ? exportWork(job, head) : null;
  });
}

/** Removes a landed task's branch, unless it holds other commits or something needs it. It never throws. */
export function removeBranch(job: Job): Promise<void> {
  return locks
    .run(job.task.id, async () => {
      if (!(await isSpent(job)) || !job.task.archived) return;
      // git refuses a branch that any worktree has checked out, or is rebasing or bisecting.
      const { exitCode } = await job.repo.attempt(["branch", "--delete", "--force", job.task.branch]);
      if (exitCode === 0) job.journal.append({ type: "branch.removed", task: job.task.id });
    })
    .catch((error: unknown) => console.error(`Could not remove ${job.task.branch}:`, error));
}

async function exportWork(job: Job, commit: string): Promise<string | null> {
  const { journal } = job;
  const { id: task, alias, branch, exported, base } = job.task;
  if (commit === base.commit && exported === null) return null;
  journal.append({ type: "export.started", task, commit });
  const error = await guardWork(job, commit).then(
    () =>
      exportBranch(job.store, job.repo, branch, commit, exported).then(
        () => null,
        (failure: unknown) => `${messageOf(failure)} \`pitwall land ${alias}\` still has the work.`,
      ),
    messageOf,
  );
  journal.append({ type: "export.finished", task, commit, error });
  return error;
}

async function isSpent(job: Job): Promise<boolean> {
  const { task, repo, journal } = job;
  const { head, landed, landedAs, exported, branch } = task;
  if (landed === null || landedAs === null || head !== landed || exported === null) return false;
  const isFollowed = Object.values(journal.state.tasks).some(
    (other) => other.project === task.project && other.base.branch === branch && isUnlanded(other),
  );
  if (isFollowed || (await hasOpenPullRequest(job, landedAs))) return false;
  const ref = `refs/heads/${branch}`;
  return (
    (await repo.ask(["rev-list", "-1", "--ignore-missing", ref, "--not", landed, landedAs, "--"])) === ""
  );
}

/** The forge is not asked. A pull request counts as open until another branch of a remote has the landing. */
async function hasOpenPullRequest({ task: { pullRequest }, repo }: Job, landedAs: string): Promise<boolean> {
  if (!pullRequest) return false;
  const holders = await repo.run([
    "for-each-ref",
    "--format=%(refname:lstrip=3)",
    "--contains",
    landedAs,
    "refs/remotes",
  ]);
  return holders.split("\n").every((name) => ["", pullRequest.branch].includes(name) || isTaskBranch(name));
}
