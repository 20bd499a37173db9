import { messageOf } from "../../protocol/failure.ts";
import { isUnlanded } from "../../protocol/overlaps.ts";
import { KeyedMutex } from "../base/locks.ts";
import { exportBranch, isTaskBranch } from "../services/git/branch.ts";
import type { Job } from "./job.ts";
import { guardWork } from "./outgoing.ts";

// A task's branch in the person's repository. It exists from the task's first change until that work has landed.

/** By task. */
const locks = new KeyedMutex();

/** Makes or moves the branch. Work that changes nothing has none. Returns what stood in the way, if anything. */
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
      if ((await holdsOnlyLanded(job)) && job.task.archived) await deleteBranch(job);
    })
    .catch((error: unknown) => console.error(`Could not remove ${job.task.branch}:`, error));
}

async function exportWork(job: Job, commit: string): Promise<string | null> {
  const { journal } = job;
  const { id: task, alias, branch, exported, base } = job.task;
  if (commit === base.commit) {
    if (exported === null) return null;
    const isOurs = [exported, null].includes(await job.repo.resolve(`refs/heads/${branch}`));
    if (isOurs && !job.task.pullRequest && (await deleteBranch(job))) return null;
  }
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

/** False if it has to stay: for a task that follows it, or for a worktree that is on it, which git itself sees to. */
async function deleteBranch({ task, repo, journal }: Job): Promise<boolean> {
  const isFollowed = Object.values(journal.state.tasks).some(
    (other) => other.project === task.project && other.base.branch === task.branch && isUnlanded(other),
  );
  if (isFollowed) return false;
  await repo.attempt(["branch", "--delete", "--force", task.branch]);
  // The person may have deleted it already.
  if ((await repo.resolve(`refs/heads/${task.branch}`)) !== null) return false;
  journal.append({ type: "branch.removed", task: task.id });
  return true;
}

async function holdsOnlyLanded(job: Job): Promise<boolean> {
  const { head, landed, landedAs, exported, branch } = job.task;
  if (landed === null || landedAs === null || head !== landed || exported === null) return false;
  if (await hasOpenPullRequest(job, landedAs)) return false;
  const others = [
    "rev-list",
    "-1",
    "--ignore-missing",
    `refs/heads/${branch}`,
    "--not",
    landed,
    landedAs,
    "--",
  ];
  return (await job.repo.ask(others)) === "";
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
