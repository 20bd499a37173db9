import { Failure, messageOf } from "../../protocol/failure.ts";
import { isPersonsTurn } from "../../protocol/modes.ts";
import { runChecks } from "../checks/clean-checkout.ts";
import { recordedCheck } from "../checks/recorded.ts";
import { checksOf } from "../checks/verify.ts";
import { unsentEdits } from "../editor/remove.ts";
import { mergeNews } from "../incoming/rebase.ts";
import { currentBranch } from "../repo/checkout.ts";
import { type Landing, moveCheckout, prepareLanding, startOfNewWork } from "../repo/land.ts";
import { mergeTrees } from "../repo/merge.ts";
import { copyCommit } from "../repo/store.ts";
import type { Caller } from "./caller.ts";
import { inTurn } from "./in-turn.ts";
import type { Job } from "./job.ts";
import { refuseQuestion } from "./modes.ts";
import { refuseObstacle } from "./obstacles.ts";
import { guardWork } from "./outgoing.ts";
import { sendBackToWork } from "./steering.ts";

const REPORT_LINES = 20;

export interface LandOptions {
  squash?: boolean;
  message?: string;
}

export interface Landed {
  into: string;
  commit: string;
  notices: string[];
}

/** Merges a done task into the person's current branch. The only thing that changes their files. */
export function land(job: Job, options: LandOptions, caller: Caller, signal: AbortSignal): Promise<Landed> {
  return inTurn(`land ${job.project.id}`, async () => {
    const { task, store, repo, engine } = job;
    const { into, head, landing } = await survey(job, options, caller);
    const target = await prepareLanding(store, repo, head, landing);
    const rechecked = target !== null && (await checkAgain(job, landing.commit, target, into, signal));
    if (
      job.task.state !== "done" ||
      (await repo.resolve("HEAD")) !== head ||
      (await currentBranch(repo)) !== into
    ) {
      throw new Failure(
        "failed",
        `${into} or ${task.alias} moved during the check. Nothing was changed. Land again.`,
      );
    }

    const result = target ?? head ?? landing.commit;
    engine.journal.append({ type: "land.started", task: task.id, into, commit: result, by: caller.actor });
    const error =
      target && (await moveCheckout(store, repo, head, target, task.base).then(() => null, messageOf));
    engine.journal.append({ type: "land.finished", task: task.id, error });
    if (error !== null) throw new Failure("failed", error);
    const notices =
      target === null
        ? [`${into} already had this work.`]
        : rechecked
          ? [`${into} had moved, so the check ran again on the two together, and passed.`]
          : [];
    return { into, commit: result, notices };
  });
}

/** Reopens the task with the person's branch merged into its workspace, for the agent to make the two agree. */
export async function resolveLanding(job: Job, caller: Caller): Promise<string[]> {
  const { task, store, repo } = job;
  const { into, head, landing } = await survey(job, {}, caller);
  await copyCommit(store, repo, landing.commit);
  if (head === null || (await repo.isAncestor(head, landing.commit)))
    throw new Failure("failed", `${into} has not moved, so there is nothing to resolve. Land it.`);
  const from = await startOfNewWork(repo, head, landing);
  await copyCommit(repo, store, head, "--update-shallow");
  await store.keep(task.id, "base", head);
  const { tree, conflicts } = await mergeTrees(store, from, head, landing.commit);
  await job.workspace.reset(tree, landing.commit, (reset) => [
    { type: "task.merging", task: task.id, commit: head },
    { ...reset, conflicts },
    job.notice(mergeNews(into, conflicts)),
  ]);
  return sendBackToWork(job, caller, () => []);
}

/** The commit of a task that is fit to leave pitwall. */
export async function finishedWork(job: Job): Promise<string> {
  refuseQuestion(job);
  refuseObstacle(job);
  const unsent = await unsentEdits(job);
  const { alias, parent, state, base, head, incoming } = job.task;
  if (parent !== null)
    throw new Failure("failed", `${alias} is a subtask. Land ${job.root.alias} when it is done.`);
  if (isPersonsTurn(job.task))
    throw new Failure(
      "failed",
      `It is your turn in ${alias}, and only a done task can land. Commit and check it first: pitwall finish ${alias}`,
    );
  if (state !== "done" || head === null) {
    throw new Failure(
      "failed",
      `${alias} is ${state}, and only a done task can land. \`pitwall diff ${alias}\` shows its work so far.`,
    );
  }
  if (unsent !== null) throw new Failure("failed", unsent);
  if (incoming?.length)
    throw new Failure("failed", `${alias} has newer work to take in first: pitwall sync ${alias}`);
  if (head === base.commit)
    throw new Failure("failed", `${alias} changed no files, so there is nothing to land.`);
  return head;
}

async function survey(
  job: Job,
  { squash = false, message }: LandOptions,
  { env }: Caller,
): Promise<{ into: string; head: string | null; landing: Landing }> {
  const commit = await finishedWork(job);
  const { repo } = job;
  const { alias, base, branch, title, landed, landedAs, merging } = job.task;
  const into = await currentBranch(repo);
  if (into === null)
    throw new Failure("failed", `${repo.folder} is on a detached HEAD. Switch to a branch, then land again.`);
  for (const marker of ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD"]) {
    if (await repo.resolve(marker))
      throw new Failure(
        "failed",
        `A merge is under way in ${repo.folder}. Finish or abort it, then land again.`,
      );
  }
  await guardWork(job, commit, { isLanding: true });
  const earlier = landed !== null && landedAs !== null ? { work: landed, as: landedAs } : null;
  return {
    into,
    head: await repo.resolve("HEAD"),
    landing: { alias, base, commit, title, branch, squash, message, earlier, merging, env },
  };
}

/** False when there is no need: the files are those that were checked. */
async function checkAgain(
  job: Job,
  checked: string,
  target: string,
  into: string,
  signal: AbortSignal,
): Promise<boolean> {
  const { task, store, repo } = job;
  if (!task.verified || (await repo.changedFiles(checked, target)).length === 0) return false;
  await copyCommit(repo, store, target, "--update-shallow");
  const { outcome, report } = await recordedCheck(job, `the work together with ${into}`, target, async () => {
    const verdict = await runChecks(job, target, checksOf(job), signal);
    return { ...verdict, outcome: verdict.outcome === "passed" ? "surveyed" : verdict.outcome };
  });
  if (outcome === "surveyed") return true;
  const end = report.split("\n").slice(-REPORT_LINES).join("\n");
  throw new Failure(
    "failed",
    `${into} has moved, and the check fails on the two together:\n${end}\nNothing was changed. To have the agent mend it: pitwall land ${task.alias} --resolve`,
  );
}
