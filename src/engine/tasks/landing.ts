import type { Params } from "../../protocol/commands.ts";
import type { LandingPreview, TaskPreview } from "../../protocol/commands/landing.ts";
import type { EventOf } from "../../protocol/events.ts";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";
import { resolveCommand } from "../../protocol/landing.ts";
import { isActive } from "../../protocol/state.ts";
import { someOf } from "../../protocol/text.ts";
import { KeyedMutex } from "../base/locks.ts";
import { startOfChanges, takeCommit } from "../services/git/base.ts";
import { currentBranch, operationInProgress } from "../services/git/checkout.ts";
import { fileStats } from "../services/git/diffstat.ts";
import { ENGINE_IDENTITY } from "../services/git/git.ts";
import { Conflict, type Landing, prepareLanding, startOfNewWork } from "../services/git/land.ts";
import { forceChange, type Merged } from "../services/git/merge.ts";
import { moveCheckout, recoverMove } from "../services/git/move-checkout.ts";
import { copyCommit } from "../services/git/store.ts";
import { withCommandGuard } from "../services/git/unsafe-commands.ts";
import { MissingKey } from "../services/model/keyring.ts";
import { readable } from "../services/model/messages.ts";
import { refuseShellEdits } from "./attach.ts";
import { runOrReuse } from "./checks/kept-runs.ts";
import type { CheckOutcome } from "./checks/run.ts";
import { acceptedBy, checksOf, recordedCheck } from "./checks/verify.ts";
import { landingMessage } from "./commit-message.ts";
import { acceptTests, hasPassed } from "./delivery.ts";
import { viewOf } from "./handlers.ts";
import { hasUncheckedCommits, takeBranchCommits } from "./incoming/edits.ts";
import { mergerFor, noteMerged, refuseUnmergeable, warnOfEncodedMerges } from "./incoming/merges.ts";
import { mergeMessage } from "./incoming/rebase.ts";
import type { Caller, Job } from "./job.ts";
import { guardWork } from "./outgoing.ts";
import { sendBackToWork } from "./steering.ts";
import { removeBranch } from "./task-branch.ts";

/** By project. */
export const landingLocks = new KeyedMutex();

const REPORT_LINES = 20;

type LandOptions = Omit<Params<"task.land">, "task">;

interface Landed {
  into: string;
  commit: string;
  notices: string[];
}

/** Merges a done task into the person's current branch. Only this and its undo change their files. */
export async function land(
  job: Job,
  options: LandOptions,
  caller: Caller,
  signal: AbortSignal,
): Promise<Landed> {
  const checked = await checkBranchCommits(job, caller, signal);
  return landingLocks.run(job.project.id, async () => {
    const { store, repo, journal } = job;
    const { into, head, landing } = await inspectLanding(job, options, caller);
    const { task } = job;
    if (into === task.branch) return updateOwnBranch(job, head, landing);
    const target = await prepareLanding(await withCommandGuard(repo, landing.env), head, landing).catch(
      async (error: unknown) => {
        // `--resolve` is no advice where it would refuse.
        if (error instanceof Conflict && head !== null)
          await mergeForAgent(job, into, head, landing).catch(unchanged);
        return unchanged(error);
      },
    );
    const rechecked =
      target !== null && (await checkAgain(job, landing.commit, { into, head, target }, signal));
    await takeBranchCommits(job);
    const hasMoved = (await repo.resolve("HEAD")) !== head || (await currentBranch(repo)) !== into;
    const { state, head: work, incoming } = job.task;
    const hasNewWork = state !== "done" || work !== landing.commit || Boolean(incoming?.length);
    if (hasMoved || hasNewWork || hasUncheckedCommits(job))
      throw new Failure(`${into} or ${task.alias} moved during the check. Nothing was changed. Land again.`);

    const result = target ?? head ?? landing.commit;
    const { base, earlier, env } = landing;
    const included = base.includesUncommitted && !earlier ? base.commit : undefined;
    const undo = target === null ? {} : { from: head, included };
    journal.append({ type: "land.started", task: task.id, into, commit: result, ...undo, by: caller.actor });
    const move = { branch: into, head, included, env, carriesEdits: true, asksHook: true };
    const carried =
      target === null ? [] : await moveCheckout(store, repo, { ...move, target }).catch(messageOf);
    const error = typeof carried === "string" ? carried : null;
    const isUnchanged = job.task.head === work && job.task.state === "done";
    const accepted = error === null && isUnchanged ? job.task.changedTests : null;
    const acceptance = accepted ? [acceptTests(job, caller.actor)] : [];
    journal.append(...acceptance, { type: "land.finished", task: task.id, error });
    if (typeof carried === "string") throw new Failure(carried);
    await removeBranch(job);
    const notices = [
      checked &&
        `Your commits on ${task.branch} ${job.task.verified ? "passed the check, and " : ""}landed too.`,
      accepted !== null && `Landing accepted its changes to ${someOf(accepted.files)}.`,
      target === null && `${into} already had this work.`,
      rechecked === "ran" && `${into} had moved, so the check ran again on the two together, and passed.`,
      rechecked === "reused" &&
        `${into} had moved. The check had already passed on the two together, so it was not run again.`,
      ...carriedNotices(carried),
    ];
    return { into, commit: result, notices: notices.filter((notice) => notice !== false) };
  });
}

export function carriedNotices(files: string[]): string[] {
  return files.length > 0 ? [`Your uncommitted edits to ${someOf(files)} were carried over.`] : [];
}

/** Throws, before any of them lands, if one cannot land whatever the others do. */
export async function previewLanding(jobs: [Job, ...Job[]]): Promise<LandingPreview> {
  const [first] = jobs;
  const into = await currentBranch(first.repo);
  const tasks: TaskPreview[] = [];
  for (const [index, job] of jobs.entries()) {
    const { id, alias, project, branch } = job.task;
    if (jobs.findIndex(({ task }) => task.id === id) < index)
      throw new UsageError(`${alias} is named twice. Name each task once.`);
    if (project !== first.task.project)
      throw new UsageError(
        `${first.task.alias} and ${alias} belong to different projects. Land each project's tasks on their own.`,
      );
    if (jobs.length > 1 && branch === into) throw new Failure(ownBranchProblem(job));
    await takeBranchCommits(job);
    const work = await doneWork(job);
    const stats = await fileStats(job.store, await startOfUnlanded(job), work);
    const files = stats.map(({ path, added, removed, binary }) => ({ path, added, removed, binary }));
    tasks.push({ task: viewOf(job), message: await landingMessage(job), files });
  }
  return { into, tasks };
}

/** Where the changes start that the task has not landed before. */
async function startOfUnlanded({ task, store }: Job): Promise<string> {
  const start = startOfChanges(task);
  const { landed, head } = task;
  return landed !== null && landed !== head && (await store.isAncestor(start, landed)) ? landed : start;
}

function ownBranchProblem({ task: { alias, branch, base } }: Job): string {
  return `${branch} is ${alias}'s own branch, so ${alias} has not landed. Switch to ${base.branch ?? "the branch that should get the work"}, then land again.`;
}

/** On the task's own branch there is nowhere to land. Newer work, which could not be put on it while it was checked out, arrives. */
async function updateOwnBranch(job: Job, head: string | null, { commit, env }: Landing): Promise<Landed> {
  const { task, store, repo, journal } = job;
  const notLanded = ownBranchProblem(job);
  if (head === commit) throw new Failure(notLanded);
  if (head !== task.exported && head !== null && !(await repo.isAncestor(head, commit)))
    throw new Failure(notLanded);
  journal.append({ type: "export.started", task: task.id, commit });
  const move = moveCheckout(store, repo, {
    branch: task.branch,
    head,
    target: commit,
    env,
    carriesEdits: true,
  });
  const carried = await move.catch(messageOf);
  const error = typeof carried === "string" ? carried : null;
  journal.append({ type: "export.finished", task: task.id, commit, error });
  if (typeof carried === "string") throw new Failure(carried);
  return { into: task.branch, commit, notices: [notLanded, ...carriedNotices(carried)] };
}

/**
 * Takes in what the person has committed on the task's branch, and waits for the check of that. No model is asked
 * unless it fails. False when there is nothing to check.
 */
export async function checkBranchCommits(job: Job, caller: Caller, signal: AbortSignal): Promise<boolean> {
  job.assertNoObstacle();
  await takeBranchCommits(job);
  const { id, alias, branch, state: before } = job.task;
  if (before !== "done" || !hasUncheckedCommits(job)) return false;
  const { journal } = job;
  const commit = await doneWork(job);
  const since = journal.state.seq;
  const failure = (): EventOf<"check.finished"> | undefined =>
    journal
      .eventsOfType(id, "check.finished")
      .find(({ seq, outcome }) => seq > since && outcome === "failed");
  await sendBackToWork(job, caller, () => []).catch((error: unknown) => {
    if (!(error instanceof MissingKey)) throw error;
    // The check needs no key.
    journal.append(job.moved("queued", null, caller.actor));
    job.scheduler.wake(job);
  });
  await journal.until(() => !isActive(job.task.state) || failure() !== undefined, signal);
  const failed = failure();
  if (failed) {
    throw new Failure(
      `The check fails with your commits on ${branch}:\n${endOf(readable(journal.blobs, failed.body))}\nNothing was changed. ${alias}'s agent gets the failure: \`pitwall wait ${alias}\`, then land again.`,
    );
  }
  const { state, reason, head } = job.task;
  if (state === "done" && head === commit) return true;
  const why =
    state === "done"
      ? `its work has changed since. See \`pitwall diff ${alias}\`.`
      : `is now ${state}. ${reason ?? ""}`;
  throw new Failure(
    `${alias} took in your commits on ${branch}, and ${why.trim()}\nNothing was changed. Land again when that is settled.`,
  );
}

function endOf(report: string): string {
  return report.split("\n").slice(-REPORT_LINES).join("\n");
}

/** For a failure before the checkout is touched. */
function unchanged(error: unknown): never {
  if (!(error instanceof Failure) || error.message.includes("Nothing was changed.")) throw error;
  throw new Failure(`${error.message}\nNothing was changed.`, error.kind);
}

/** Reopens the task with the person's branch merged into its workspace, for the agent to make the two agree. */
export async function resolveLanding(job: Job, caller: Caller): Promise<string[]> {
  await takeBranchCommits(job);
  const { into, head, landing } = await inspectLanding(job, { resolving: true }, caller);
  const { task, store, repo } = job;
  if (head === null || (await repo.isAncestor(head, landing.commit)))
    throw new Failure(`${into} has not moved, so there is nothing to resolve. Land it.`);
  const { tree, conflicts } = await mergeForAgent(job, into, head, landing);
  await store.keep(task.id, "base", head);
  const warnings = await warnOfEncodedMerges(job, landing.commit, tree);
  await job.workspace.reset(tree, landing.commit, (reset) => [
    { type: "task.merging", task: task.id, commit: head },
    { ...reset, conflicts },
    ...warnings,
    job.message(mergeMessage(into, conflicts)),
  ]);
  return sendBackToWork(job, caller, () => []);
}

/** The work together with the person's branch. Throws where they conflict in a file that an agent cannot merge. */
async function mergeForAgent(job: Job, into: string, head: string, landing: Landing): Promise<Merged> {
  const { store, repo } = job;
  const from = await startOfNewWork(repo, head, landing);
  await takeCommit(repo, store, head);
  const merged = await mergerFor(job, [head])(store, from, landing.commit, head);
  await refuseUnmergeable(job, merged, into);
  return merged;
}

/** The commit of a task that is fit to leave pitwall. */
export async function finishedWork(job: Job): Promise<string> {
  const work = await doneWork(job);
  const { alias, branch } = job.task;
  if (hasUncheckedCommits(job))
    throw new Failure(`${branch} has just got new commits, which ${alias} has yet to check. Try again.`);
  return work;
}

async function doneWork(job: Job): Promise<string> {
  job.assertAllows("land");
  job.assertNoObstacle();
  const unsent = await job.scheduler.hooks.unsentEdits(job);
  const { alias, state, base, head, incoming } = job.task;
  if (job.task.waitsFor === "turn")
    throw new Failure(
      `It is your turn in ${alias}, and only a done task can land. Commit and check it first: pitwall finish ${alias}`,
    );
  if (state !== "done" || head === null) {
    throw new Failure(
      `${alias} is ${state}, and only a done task can land. \`pitwall diff ${alias}\` shows its work so far.`,
    );
  }
  if (unsent !== null) throw new Failure(unsent);
  await refuseShellEdits(job);
  if (incoming?.length) throw new Failure(`${alias} has newer work to take in first: pitwall sync ${alias}`);
  if (head === base.commit) throw new Failure(`${alias} changed no files, so there is nothing to land.`);
  return head;
}

/** Looks at both sides, and copies the task's commits into the person's repository. Landing does so nowhere else. */
async function inspectLanding(
  job: Job,
  { squash = false, message, seen, resolving }: LandOptions & { resolving?: true },
  { env }: Caller,
): Promise<{ into: string; head: string | null; landing: Landing }> {
  const commit = await (resolving ? doneWork : finishedWork)(job);
  const { store, repo } = job;
  const { alias, base, branch, landed, landedAs, merging } = job.task;
  // A rollback that failed gets another try.
  await recoverMove(store, repo);
  const operation = await operationInProgress(repo);
  if (operation !== null)
    throw new Failure(`${operation} is under way in ${repo.folder}. Finish or abort it, then land again.`);
  const into = await currentBranch(repo);
  if (into === null)
    throw new Failure(`${repo.folder} is on a detached HEAD. Switch to a branch, then land again.`);
  if (seen && seen.into !== into)
    throw new Failure(
      `${repo.folder} is now on ${into}, and no longer on ${seen.into}. Nothing was changed. Land again.`,
    );
  if (seen && seen.commit !== commit)
    throw new Failure(
      `${alias}'s work has changed in the meantime. Nothing was changed. See \`pitwall diff ${alias}\`, then land again.`,
    );
  await guardWork(job, commit, { isLanding: true });
  await copyCommit(store, repo, commit).catch(unchanged);
  const summary = await landingMessage(job);
  const earlier = landed !== null && landedAs !== null ? { work: landed, as: landedAs } : null;
  return {
    into,
    head: await repo.resolve("HEAD"),
    landing: { alias, base, commit, summary, branch, squash, message, earlier, merging, env },
  };
}

/** False when there is no need: the files are those that were checked. */
async function checkAgain(
  job: Job,
  checked: string,
  { into, head, target }: { into: string; head: string | null; target: string },
  signal: AbortSignal,
): Promise<"ran" | "reused" | false> {
  const { task, store, repo } = job;
  const wouldBeVerified = task.verified || (task.changedTests !== null && hasPassed(job));
  if (!wouldBeVerified || (await repo.changedFiles(checked, target)).length === 0) return false;
  await takeCommit(repo, store, target);
  if (head !== null) await noteMerged(job, [checked, head], { tree: target, conflictsAsBytes: [] }, [head]);
  // A change to the check that did no harm on its own may hide a failure of the two together.
  const accepts = acceptedBy(job, "passed") ?? checked;
  const steering = await store.changedFiles(accepts, checked);
  let condition = "";
  const check = (commit: string): Promise<CheckOutcome> =>
    runOrReuse(job, commit, checksOf(job), { tests: [], canary: "never" }, signal);
  const { outcome, report, reusedFrom } = await recordedCheck(
    job,
    `the work together with ${into}`,
    target,
    async () => {
      let verdict = await check(target);
      if (verdict.outcome === "passed" && steering.length > 0) {
        condition = `, without the work's changes to ${someOf(steering)}`;
        const { tree } = await forceChange(store, checked, accepts, target);
        const restored = await store.commit(tree, [target], "Restore the check", ENGINE_IDENTITY);
        const second = await check(restored);
        verdict = { ...second, reusedFrom: verdict.reusedFrom && second.reusedFrom };
      }
      return { ...verdict, outcome: verdict.outcome === "passed" ? "surveyed" : verdict.outcome };
    },
  );
  if (outcome === "surveyed") return reusedFrom === undefined ? "ran" : "reused";
  throw new Failure(
    `${into} has moved, and the check fails on the two together${condition}:\n${endOf(report)}\nNothing was changed. To have the agent mend it: ${resolveCommand(task.alias)}`,
  );
}
