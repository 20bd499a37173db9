import type { NewEvent } from "../../../protocol/events.ts";
import { isRoot } from "../../../protocol/kinds.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { isFromBranch } from "../../../protocol/reducer/task.ts";
import { isActive, isFinished, type Task } from "../../../protocol/state.ts";
import { someOf } from "../../../protocol/text.ts";
import type { Base, Incoming } from "../../../protocol/values.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { cutToFit } from "../../base/fit.ts";
import { startOfChanges, takeCommit, tipOf } from "../../services/git/base.ts";
import { TASK_BRANCH_PATTERNS } from "../../services/git/branch.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import { forceChange, replay } from "../../services/git/merge.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { fileList, quoted } from "../../services/prompts.ts";
import { weakenedTests } from "../checks/judge.ts";
import { commitSoFar } from "../delivery.ts";
import type { Job, Jobs } from "../job.ts";
import { noteMerged, unmergeableFiles, warnOfEncodedMerges } from "./merges.ts";
import { latestSource } from "./sources.ts";

// What people commit on a task's branch or pull request, or send from their editor, is part of the task's work.
// A task at rest takes in its branch's commits as soon as anyone looks, and is unverified until its next check.

const MAX_PATCH_LENGTH = 6000;
const OPENINGS = {
  editor: "The developer changed these files in their own editor",
  branch: "The developer made commits on your branch, which change these files",
  "pull request": "Someone pushed commits to the pull request, which change these files",
};

type Edits = Extract<Incoming, { kind: "edits" }>;

/** By task. */
const locks = new KeyedMutex();

/** The tip of a branch that had moved and brought nothing, which saves looking at it again. */
const passedOver = new WeakMap<Job, string>();

/**
 * Puts a person's commits on top of the agent's work so far. Where both changed the same lines, the person's stay.
 * Nothing is recorded unless it is `stillWanted` by then.
 */
export async function takeEdits(job: Job, edits: Edits, stillWanted = (): boolean => true): Promise<void> {
  const { store } = job;
  const files = await job.workspace.checkpoint();
  const { task, execution, session, journal } = job;
  const { conflicts } = execution;
  const old = tipOf(task);
  const committed = await commitSoFar(job, files);
  const isDue = (): boolean => job.task.incoming?.[0] === edits && stillWanted();
  if (edits.source === "branch" && committed === null) {
    // The branch keeps them, and they are found again once the merge is over.
    const nothing = { ...edits, to: edits.from };
    if (isDue())
      journal.append({ type: "incoming.taken", task: task.id, incoming: nothing, head: task.head });
    return;
  }
  const { tree, overruled, merged: both } = await overruleWith(job, edits, edits.from, edits.to, files);
  const unmergeable = await unmergeableFiles(job, both);
  // In the middle of a merge there is no commit to build on, so the edits join the uncommitted files.
  const head =
    committed && (await (edits.source === "branch" ? withBranch : withCommits)(job, edits, committed));
  if (head) await store.keep(task.id, "results", head);
  const base = head && edits.source === "branch" ? await baseAfterRewrite(job, edits, head) : undefined;
  // A sync may have brought a still newer base in the meantime.
  const { merged } = edits;
  const hasMerged =
    !base &&
    head &&
    merged &&
    (await store.isAncestor(merged, head)) &&
    !(await store.isAncestor(merged, old));

  const findings = committed ? await weakenedTests(store, old, committed) : [];
  if (unmergeable.length > 0)
    findings.push(
      `The agent and a person both changed ${someOf(unmergeable)}, which an agent cannot merge. The person's version replaced the agent's.`,
    );
  const warnings = await warnOfEncodedMerges(job, files, tree);
  const [changed, patch] = await Promise.all([store.changedFiles(files, tree), store.patch(files, tree)]);
  const text = [
    `${OPENINGS[edits.source]}. Your workspace has the changes. Keep them unless the developer says otherwise:\n${quoted(fileList(changed))}`,
    overruled.length > 0 &&
      `You had changed the same lines in these, and theirs replaced yours. Build on their version:\n${quoted(fileList(overruled))}`,
    `The difference:\n${quoted(cutToFit(patch, MAX_PATCH_LENGTH, "read the files for the rest"))}`,
  ]
    .filter(Boolean)
    .join("\n\n");
  // Commits on top of finished work need the check, and no agent.
  const quiet = edits.source === "branch" && (session?.final ?? true);
  const isSubmitted = quiet && head && committed === old && execution.candidate?.commit === old;
  await job.workspace.reset(head ? `${head}^{tree}` : tree, head ?? old, (reset): NewEvent[] => {
    if (!isDue()) return [];
    const taken = {
      type: "incoming.taken",
      task: task.id,
      incoming: edits,
      head: head ?? task.head,
    } as const;
    return [
      ...(base ? [{ type: "task.rebased", task: task.id, onto: base.commit } as const] : []),
      base ? { ...taken, base, rewritten: true } : taken,
      ...(hasMerged ? [{ type: "task.merging", task: task.id, commit: merged } as const] : []),
      { ...reset, conflicts },
      ...warnings,
      ...findings.map((finding) => job.finding(finding)),
      ...(changed.length > 0 ? [quiet ? job.deferredMessage(text) : job.message(text)] : []),
      ...(isSubmitted ? [{ type: "work.committed", ...job.ids, commit: head } as const] : []),
    ];
  });
}

async function overruleWith(
  job: Job,
  edits: Edits,
  from: string,
  to: string,
  onto: string,
): ReturnType<typeof forceChange> {
  const result = await forceChange(job.store, from, to, onto);
  // What is saved in the editor's folder has not been through a filter.
  const theirs = edits.source === "editor" ? [] : [edits.to];
  await noteMerged(job, [to, onto], { tree: result.tree, conflictsAsBytes: [] }, theirs);
  return result;
}

/** The commits of the person's own branch stay as they are, with their ids and signatures, unless a sync has left them behind. */
async function withBranch(job: Job, edits: Edits, onto: string): Promise<string> {
  const { store, repo } = job;
  const { from, to } = edits;
  if (onto === from || (await store.isAncestor(onto, to))) return to;
  if (!(await store.isAncestor(from, onto))) return withCommits(job, edits, onto);
  const { tree } = await overruleWith(job, edits, from, to, onto);
  return store.commit(tree, [onto, to], `Merge your commits on ${job.task.branch}`, await identityOf(repo));
}

/** Undefined while the work still grows out of the commit that it did. */
async function baseAfterRewrite(
  { task, store }: Job,
  { merged }: Edits,
  head: string,
): Promise<Base | undefined> {
  const start = startOfChanges(task);
  if (await store.isAncestor(start, head)) return undefined;
  const commit = merged ?? (await store.ask(["merge-base", start, head]));
  if (commit === null) return undefined;
  await store.keep(task.id, "base", commit);
  const includesUncommitted = commit === task.base.commit && task.base.includesUncommitted;
  return { ...task.base, commit, includesUncommitted };
}

async function withCommits(job: Job, edits: Edits, onto: string): Promise<string> {
  const { store, repo } = job;
  const { source, from, to } = edits;
  const { tip, reached } = await replay(store, { from, to, onto }, async (_, before, after, latest) => ({
    tree: (await overruleWith(job, edits, before, after, latest)).tree,
    conflicts: [],
  }));
  if (reached === to) return tip;
  // They rewrote history. On a branch or a pull request their commits stay as they are, behind a merge.
  const { tree } = await overruleWith(job, edits, reached, to, tip);
  const identity = await identityOf(repo);
  if (source === "editor") return store.commit(tree, [tip], "Edit by hand", identity);
  const message = `Merge what was ${source === "branch" ? "committed on the" : "pushed to the"} ${source}`;
  return store.commit(tree, [tip, to], message, identity);
}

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
    const listing = await new Git(root).ask(["for-each-ref", format, ...TASK_BRANCH_PATTERNS]);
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
    if (isActive(task.state) || isBusy || task.intent || isCoordinating(task)) return false;
    // A question about the check is about the commit that was checked.
    return job.approvals.length === 0 && role === "coder";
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
