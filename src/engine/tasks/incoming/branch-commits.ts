import { isRoot } from "../../../protocol/kinds.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { isFromBranch } from "../../../protocol/reducer/task.ts";
import { isActive, isFinished, type Task } from "../../../protocol/state.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { startOfChanges, takeCommit } from "../../services/git/base.ts";
import { Git } from "../../services/git/git.ts";
import { forceChange } from "../../services/git/merge.ts";
import type { Journal } from "../../services/journal/journal.ts";
import type { Job, Jobs } from "../job.ts";
import { latestSource } from "./sources.ts";
import { takeEdits } from "./take-edits.ts";

// What the person commits on a task's branch, in their own repository, is part of the task's work. A task at rest
// takes it in as soon as anyone looks, so that every view of it is true, and is unverified until its next check.

/** By task. */
const locks = new KeyedMutex();

/** The tip of a branch that had moved and brought nothing, which saves looking at it again. */
const passedOver = new WeakMap<Job, string>();

function hasBranch(task: Task): boolean {
  return isRoot(task) && task.exported !== null && !task.removal;
}

/** Before tasks are shown. While no branch has moved, it costs one git process for each project. */
export async function lookAtBranches(
  { journal, scheduler }: { journal: Journal; scheduler: Jobs },
  tasks: Task[],
): Promise<void> {
  const exported = tasks.filter(hasBranch);
  for (const { id: project, root } of Object.values(journal.state.projects)) {
    const own = exported.filter((task) => task.project === project);
    if (own.length === 0) continue;
    const format = "--format=%(refname:lstrip=2) %(objectname)";
    const listing = await new Git(root).ask([
      "for-each-ref",
      format,
      "refs/heads/pitwall/",
      "refs/heads/pitwall-*",
    ]);
    const tips = new Map(Array.from(listing?.matchAll(/(\S+) (\w+)/g) ?? [], ([, name, tip]) => [name, tip]));
    for (const { id, alias, branch, exported: known } of own) {
      const tip = tips.get(branch);
      if (tip === undefined || tip === known) continue;
      const job = scheduler.jobOf(id);
      if (tip === passedOver.get(job)) continue;
      await takeBranchCommits(job).catch((error: unknown) =>
        console.error(`Could not take in the commits on ${alias}'s branch:`, error),
      );
    }
  }
}

/** A task at rest has them afterwards. For one that is at work, they are queued. */
export function takeBranchCommits(job: Job): Promise<void> {
  return locks.run(job.task.id, async () => {
    // One that was queued earlier goes first.
    await takeIfAtRest(job);
    await queueCommits(job);
    await takeIfAtRest(job);
  });
}

async function queueCommits(job: Job): Promise<void> {
  const { task, repo, store, journal } = job;
  const { id, branch, exported: from } = task;
  const mayQueue = ({ exported, intent, incoming }: Task): boolean =>
    exported === from && intent === null && !incoming?.some(isFromBranch);
  if (!hasBranch(task) || from === null || !mayQueue(task)) return;
  const to = await repo.resolve(`refs/heads/${branch}`);
  if (to === null || to === from || to === task.head) return;
  if (await isMerging(job)) return;

  const trunk = await latestSource({ state: journal.state, repo }, task).catch(() => null);
  const shared = trunk && trunk.name !== branch ? await repo.ask(["merge-base", trunk.commit, to]) : null;
  // The branch was merged by hand, or moved up to the person's own, so all that it has is there.
  const isMerged = shared === to && !(await repo.isAncestor(to, from));
  // Winding the branch back takes nothing out of a landing.
  const hasLanded =
    task.landed !== null && task.landed === task.head && (await repo.isAncestor(to, task.landed));
  if (isMerged || hasLanded) return void passedOver.set(job, to);
  await takeCommit(repo, store, to);
  for (const commit of [from, to]) await store.keep(id, "edits", commit);
  const merged = shared !== null && !(await store.isAncestor(shared, from)) ? shared : undefined;
  const incoming = { kind: "edits", source: "branch", from, to, merged } as const;
  if (mayQueue(job.task)) journal.append({ type: "incoming.queued", task: id, incoming, by: null });
}

async function isMerging({ task: { merging, head }, execution, store }: Job): Promise<boolean> {
  return (
    execution.conflicts.length > 0 ||
    (merging !== null && !(await store.isAncestor(merging, head ?? merging)))
  );
}

async function takeIfAtRest(job: Job): Promise<void> {
  const isAtRest = (): boolean => {
    const { task, execution, session, role } = job;
    const isBusy = execution.attached || execution.step !== null || Boolean(session?.calls.length);
    // A question about the check is about the commit that was checked.
    const isAsking = job.approvals.length > 0;
    return (
      !isActive(task.state) &&
      !isBusy &&
      !isAsking &&
      !task.intent &&
      !isCoordinating(task) &&
      role === "coder"
    );
  };
  const [next] = job.task.incoming ?? [];
  if (!next || !isFromBranch(next) || !isAtRest()) return;
  if (isFinished(job.task.state)) await job.scheduler.idle(job);
  await takeEdits(job, next, isAtRest).finally(() => job.workspace.rest());
  const { id: task, alias, branch, state } = job.task;
  if (state !== "done") return;
  const reason = hasUncheckedCommits(job)
    ? `${branch} has commits of yours that are not checked yet. \`pitwall land ${alias}\` checks and lands them.`
    : null;
  job.journal.append({ type: "task.held", task, reason });
}

/** The task's work holds commits from its branch, and has not been through the check since. */
export function hasUncheckedCommits({ task, journal }: Job): boolean {
  if (task.head === task.landed) return false;
  const accepted = journal.eventsOfType(task.id, "work.accepted").at(-1)?.seq ?? 0;
  return journal
    .eventsOfType(task.id, "incoming.taken")
    .some(({ seq, incoming }) => seq > accepted && isFromBranch(incoming));
}

/** The two sides of a task's changes, for every view of them. `files` gives an unfinished task's. */
export async function changesOf(
  job: Job,
  files: () => string | Promise<string>,
): Promise<{ base: string; work: string }> {
  const { task, store } = job;
  const isSettled = task.state === "done" || isCoordinating(task);
  const work = isSettled && task.head !== null ? task.head : await files();
  const queued = job.task.incoming?.find(isFromBranch);
  if (!queued) return { base: startOfChanges(job.task), work };
  const { tree } = await forceChange(store, queued.from, queued.to, work);
  return { base: queued.merged ?? startOfChanges(job.task), work: tree };
}
