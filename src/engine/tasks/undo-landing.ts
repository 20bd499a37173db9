import type { NewEvent } from "../../protocol/events.ts";
import { Failure, messageOf } from "../../protocol/failure.ts";
import { changedNothing, type Landing, lastLanding } from "../../protocol/landing.ts";
import { mayLand } from "../../protocol/present/actions.ts";
import type { Task } from "../../protocol/state.ts";
import { plural, someOf } from "../../protocol/text.ts";
import type { Base } from "../../protocol/values.ts";
import { takeCommit } from "../services/git/base.ts";
import { isTaskBranch } from "../services/git/branch.ts";
import { currentBranch, operationInProgress } from "../services/git/checkout.ts";
import { changesBetween, treeWith } from "../services/git/commits.ts";
import { ENGINE_IDENTITY, type Git } from "../services/git/git.ts";
import { moveCheckout, recoverMove } from "../services/git/move-checkout.ts";
import { askRemotesFor } from "../services/git/remotes.ts";
import { copyCommit } from "../services/git/store.ts";
import type { Journal } from "../services/journal/journal.ts";
import { takeBranchCommits } from "./incoming/edits.ts";
import type { Caller, Job, Jobs } from "./job.ts";
import { carriedNotices, landingLocks } from "./landing.ts";
import { moveBranch } from "./task-branch.ts";

// `land --undo`: moves the person's branch and files back, and gives the task its unlanded work again.

interface Undone {
  job: Job;
  into: string;
  commit: string;
  notices: string[];
}

/** Takes back the last landing in the repository at `root`. If a task is `named`, only if that was its. */
export function undoLanding(
  { journal, scheduler }: { journal: Journal; scheduler: Jobs },
  root: string,
  named: Task | undefined,
  { actor, env }: Caller,
): Promise<Undone> {
  const project = Object.values(journal.state.projects).find((each) => each.root === root)?.id ?? "";
  return landingLocks.run(project, async () => {
    const last = lastLanding(journal.state, project);
    if (!last)
      throw new Failure(`There is no landing to take back in ${root}. For a merge of your own, use git.`);
    const { task, landing } = last;
    if (named && named.id !== task.id)
      throw new Failure(
        `The last landing was ${task.alias}'s, and not ${named.alias}'s. Nothing was changed. \`pitwall land --undo\` takes them back one by one, the latest first.`,
      );
    const job = scheduler.jobOf(task.id);
    const { store, repo } = job;
    const { into, commit, from = null, included } = landing;
    job.assertNoObstacle();
    await recoverMove(store, repo);
    if (from === null) throw refusal(job, `it made the first commit of ${into}`, "Remove its files with git");
    // First, since it may take seconds, in which all else can change.
    const { holders, unreachable } = await askRemotesFor(repo, commit, env);
    await takeBranchCommits(job);
    const tip = await repo.resolve(`refs/heads/${into}`);
    const uncommitted = included && tip !== from ? await withUncommitted(job, from, included) : undefined;
    await refuseUndo(job, { ...landing, from }, tip, holders);

    journal.append({ type: "undo.started", task: task.id, into, commit: from, by: actor });
    const move = { branch: into, head: commit, target: from, uncommitted, env, reason: "land --undo" };
    // The person may have reset the branch already.
    const carried =
      tip === from
        ? []
        : await moveCheckout(store, repo, { ...move, carriesEdits: true, asksHook: true }).catch(
            (error: unknown) => {
              journal.append({ type: "undo.finished", task: task.id, error: messageOf(error) });
              throw error;
            },
          );
    const notices = [
      ...carriedNotices(carried),
      ...(uncommitted ? [`The changes that ${task.alias} had taken along are uncommitted again.`] : []),
      ...unreachable.map(
        (remote) => `${remote} did not answer, so this went by what was last fetched from it.`,
      ),
      ...(await finishUndo(job, from)),
    ];
    return { job, into, commit: from, notices };
  });
}

/**
 * The branch is back at `from`. Restores the task, and each other one that was found to have landed with it.
 * Returns notices.
 */
export async function finishUndo(job: Job, from: string): Promise<string[]> {
  const { journal, scheduler, repo } = job;
  const { seq = 0, commit = from } = lastLanding(journal.state, job.project.id)?.landing ?? {};
  const dropped = new Set((await repo.run(["rev-list", commit, "--not", from, "--"])).split("\n"));
  const undone = Object.values(journal.state.tasks).flatMap((task) => {
    const landing = task.landings?.find((each) => each.seq >= seq && dropped.has(each.commit));
    return landing && task.project === job.project.id ? [{ task, landing }] : [];
  });
  journal.append(
    { type: "undo.finished", task: job.task.id, error: null },
    ...undone.flatMap(({ task, landing }) => undoneEvents(task, landing)),
  );

  const notices: string[] = [];
  for (const { task: before } of undone) {
    const restored = scheduler.jobOf(before.id);
    const { id, alias, head, state, archived, changedTests } = restored.task;
    if (head === null || archived || state !== "done") continue;
    if (id !== job.task.id) notices.push(`${alias} had landed with it, and is back on the list too.`);
    if (changedTests) notices.push(`${alias}'s changes to ${someOf(changedTests.files)} wait for you again.`);
    const problem = await moveBranch(restored, head);
    if (problem !== null) notices.push(problem);
  }
  return notices;
}

function undoneEvents({ id: task, head, landed }: Task, { seq, into, before }: Landing): NewEvent[] {
  const tests = head === landed ? before.changedTests : null;
  return [
    { type: "land.undone", task, into, landing: seq },
    ...(tests ? [{ type: "tests.changed", task, ...tests } as const] : []),
  ];
}

async function refuseUndo(
  job: Job,
  landing: Landing & { from: string },
  tip: string | null,
  remotes: string[],
): Promise<void> {
  const { repo } = job;
  const { into, from, commit } = landing;
  if (tip !== from && (tip === null || !(await repo.isAncestor(commit, tip))))
    throw refusal(job, `${into} was rewritten or deleted since`, "Revert its changes with git");
  const revert = `To revert it with a new commit: ${await revertCommand(repo, from, commit)}`;

  const holders = await refsWith(repo, commit);
  const pushed = holders.find(({ kind }) => kind === "remotes")?.name ?? remotes[0];
  if (pushed) throw refusal(job, `${pushed} has it`, revert);
  if (tip !== from && tip !== commit) {
    const later = Number(await repo.run(["rev-list", "--count", `${commit}..refs/heads/${into}`, "--"]));
    throw refusal(job, `${into} has ${plural(later, "later commit")}`, revert);
  }
  const built = holders.find(
    ({ kind, name, id }) => kind === "tags" || (id !== commit && !isTaskBranch(name)),
  );
  if (built) throw refusal(job, `${built.name} builds on it`, revert);
  const others = (await tasksBuiltOn(job, commit)).map(({ alias }) => alias);
  if (others.length > 0) {
    const subject = `${someOf(others)} ${others.length > 1 ? "build" : "builds"} on it`;
    throw refusal(
      job,
      subject,
      `Cancel or archive ${others.length > 1 ? "those" : others.join()} first. ${revert}`,
    );
  }

  if (tip === commit) {
    const operation = await operationInProgress(repo);
    if (operation !== null)
      throw new Failure(`${operation} is under way in ${repo.folder}. Finish or abort it, then try again.`);
    if ((await currentBranch(repo)) !== into)
      throw refusal(job, `it is on ${into}, which is not checked out`, `Run \`git switch ${into}\` first`);
  }
  // Last, since the task may have been reopened while git was asked.
  const { alias, state, head, landed, removal, incoming } = job.task;
  if (removal) throw refusal(job, `${alias} was removed, and its work would be nowhere`, revert);
  if (head !== landed || incoming?.length) throw refusal(job, `${alias} has newer work on top of it`, revert);
  if (state !== "done") throw refusal(job, `${alias} was reopened, and is ${state}`, revert);
}

function refusal({ task }: Job, cause: string, wayOut: string): Failure {
  return new Failure(
    `${task.alias}'s landing cannot be taken back: ${cause}. Nothing was changed.\n${wayOut}`,
  );
}

async function revertCommand(repo: Git, from: string, commit: string): Promise<string> {
  const [, first, second] = (await repo.run(["rev-list", "-1", "--parents", commit, "--"])).split(" ");
  const [start, end] = [from.slice(0, 10), commit.slice(0, 10)];
  return first === from ? `git revert ${second ? "-m 1 " : ""}${end}` : `git revert ${start}..${end}`;
}

/** The branches, remote-tracking branches and tags that have the commit. */
async function refsWith(repo: Git, commit: string): Promise<{ id: string; kind: string; name: string }[]> {
  const listing = await repo.run(["for-each-ref", "--format=%(objectname) %(refname)", "--contains", commit]);
  return Array.from(listing.matchAll(/^(\w+) refs\/(heads|remotes|tags)\/(.+)$/gm))
    .map(([, id = "", kind = "", name = ""]) => ({ id, kind, name }))
    .filter(({ name }) => !name.endsWith("/HEAD"));
}

/** The open tasks that took the commit from the person's branch, or are about to. One that follows another task needs no landing. */
async function tasksBuiltOn({ task: own, journal, store }: Job, commit: string): Promise<Task[]> {
  const { tasks } = journal.state;
  const found: Task[] = [];
  for (const task of Object.values(tasks)) {
    const { id, project, base, merging, incoming = [] } = task;
    const isOpen = mayLand(task) && !changedNothing(task);
    if (id === own.id || project !== own.project || !isOpen) continue;
    const bases = [base, ...incoming.flatMap((each) => (each.kind === "base" ? each.base : []))];
    const followsTask = ({ follows = "", branch }: Base): boolean =>
      follows in tasks || branch === own.branch;
    const taken = bases.filter((each) => !followsTask(each)).map((each) => each.commit);
    const starts = merging === null ? taken : [merging, ...taken];
    if ((await Promise.all(starts.map((start) => store.isAncestor(commit, start)))).includes(true))
      found.push(task);
  }
  return found;
}

/** A commit on `from` with the person's uncommitted changes that had landed, in each file that they have not committed. */
async function withUncommitted(
  { store, repo }: Job,
  from: string,
  included: string,
): Promise<string | undefined> {
  await takeCommit(repo, store, from);
  const committed = new Set((await changesBetween(store, `${included}^`, from)).map(({ path }) => path));
  const entries = (await changesBetween(store, `${included}^`, included)).filter(
    ({ path }) => !committed.has(path),
  );
  if (entries.length === 0) return undefined;
  const commit = await store.commit(
    await treeWith(store, from, entries),
    [from],
    "Uncommitted",
    ENGINE_IDENTITY,
  );
  await copyCommit(store, repo, commit);
  return commit;
}
