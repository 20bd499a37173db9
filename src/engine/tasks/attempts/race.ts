import { attemptViews, type Evidence } from "../../../protocol/attempts.ts";
import { childrenOf } from "../../../protocol/plan.ts";
import { raceProgress } from "../../../protocol/present/attempts.ts";
import { isActive, isFinished, type Task } from "../../../protocol/state.ts";
import type { Actor } from "../../../protocol/values.ts";
import { tipOf } from "../../services/git/base.ts";
import { fileStats } from "../../services/git/diffstat.ts";
import { withdrawals } from "../../workspace/approvals.ts";
import { releaseBaseline } from "../checks/baseline.ts";
import { cross, prove, type Suite } from "../checks/proof.ts";
import type { Job } from "../job.ts";

/** One step of a task whose attempts compete: wait for them, compare them, then wait for the person's pick. */
export async function runRace(job: Job, signal: AbortSignal): Promise<void> {
  const { journal, scheduler } = job;
  await job.workspace.close();
  await stopAtFirstVerified(job);
  if (job.task.state !== "running") return;

  const attempts = attemptsOf(job);
  const states = (): string => attempts.map(({ task }) => task.state).join();
  const before = states();
  const untilChanged = (until: AbortSignal): Promise<void> =>
    journal.until(() => states() !== before, until, job.task.id);
  if (attempts.some(({ task }) => isActive(task.state))) {
    for (const attempt of attempts) scheduler.wake(attempt);
    return untilChanged(signal);
  }
  // An attempt that asks something is about to go on.
  if (job.task.race?.evidence || attempts.some(({ approvals }) => approvals.length > 0)) return halt(job);

  const over = new AbortController();
  const either = AbortSignal.any([signal, over.signal]);
  void untilChanged(either).then(
    () => over.abort(),
    () => undefined,
  );
  job.hold("Comparing the attempts by their tests.");
  try {
    const done = attempts.filter(({ task }) => task.state === "done");
    const evidence = await compare(done, either);
    if (states() === before) journal.append({ type: "attempts.compared", task: job.task.id, evidence });
  } catch (error) {
    if (!either.aborted) throw error;
  } finally {
    over.abort();
    job.hold(null);
  }
}

export function attemptsOf({ journal, task, scheduler }: Job): Job[] {
  return childrenOf(journal.state, task).map(({ id }) => scheduler.jobOf(id));
}

/** Cancels those that have not ended. Their work stays. */
export async function stopAttempts(job: Job, reason: string, by: Actor | null): Promise<void> {
  const { journal, scheduler } = job;
  const open = attemptsOf(job).filter(({ task }) => !isFinished(task.state));
  for (const attempt of open) {
    journal.append(...withdrawals(attempt));
    scheduler.interrupt(attempt, "the attempt was stopped.");
    journal.append(attempt.moved("cancelled", reason, by));
  }
  await Promise.all(open.map((attempt) => releaseBaseline(attempt)));
  await Promise.all(open.map((attempt) => scheduler.idle(attempt).then(() => attempt.workspace.rest())));
}

/** An attempt that changes nothing passes any check that passed before. */
async function stopAtFirstVerified(job: Job): Promise<void> {
  const { task, journal, store } = job;
  if (!task.race?.firstVerified) return;
  // Once there was a pick to make, an attempt that runs is one that the person has sent back to work.
  if (journal.eventsOfType(task.id, "task.moved").some(({ waitsFor }) => waitsFor === "pick")) return;
  for (const { task: attempt } of attemptsOf(job)) {
    if (attempt.state !== "done" || !attempt.verified) continue;
    if ((await store.changedFiles(attempt.base.commit, tipOf(attempt))).length > 0)
      return stopAttempts(job, `Stopped, since attempt ${attempt.subtask} was verified first.`, null);
  }
}

async function compare(attempts: Job[], signal: AbortSignal): Promise<Record<string, Evidence>> {
  const entries = await all(
    attempts.map(async (job) => {
      const id = job.task.subtask ?? "";
      return { id, job, suite: await prove(job, tipOf(job.task), signal) };
    }),
  );
  const evidence = entries.map(async ({ id, job, suite: code }): Promise<[string, Evidence]> => {
    const size = await sizeOf(job, code);
    const authors = size.files === 0 ? [] : entries.filter((other) => other.id !== id);
    // In the author's name, since the command that runs its tests is its own.
    const crossings = await all(authors.map((author) => cross(author.job, code, author.suite, signal)));
    const against = authors.flatMap((author, index) =>
      crossings[index] ? [[author.id, crossings[index]] as const] : [],
    );
    return [id, { size, against: Object.fromEntries(against) }];
  });
  return Object.fromEntries(await all(evidence));
}

/** Like `Promise.all`, but no run outlives the step. */
async function all<Result>(work: Promise<Result>[]): Promise<Result[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

async function sizeOf({ store, task }: Job, { code }: Suite): Promise<Evidence["size"]> {
  const files = await fileStats(store, task.base.commit, tipOf(task));
  const written = files.filter(({ path, generated }) => code.includes(path) && !generated);
  const sum = (some: typeof files, side: "added" | "removed"): number =>
    some.reduce((total, file) => total + file[side], 0);
  return {
    ...{ files: files.length, added: sum(files, "added"), removed: sum(files, "removed") },
    code: sum(written, "added") + sum(written, "removed"),
  };
}

/** No attempt can move. The task takes on the state of one that may yet, or else waits for the pick. */
function halt(job: Job): void {
  const { task, journal } = job;
  const views = attemptViews(journal.state, task);
  const first = (state: Task["state"]): (typeof views)[number] | undefined =>
    views.find((view) => view.state === state);
  const stopped = first("waiting") ?? first("paused");
  if (stopped) {
    const reason = `${raceProgress(views)}. Attempt ${stopped.id} is ${stopped.state}: ${stopped.reason ?? ""}`;
    return stopped.state === "waiting" ? job.waitFor("subtask", reason) : job.stop("paused", reason);
  }
  const best = first("done");
  if (best)
    return job.waitFor(
      "pick",
      `The attempts have ended. To take the first: \`pitwall pick ${task.alias} ${best.id}\`.`,
    );
  const goOn = `\`pitwall say ${task.alias} …\` sends them back to work, and \`pitwall pick\` takes one as it is.`;
  job.stop(first("failed") ? "failed" : "cancelled", `No attempt has finished. ${goOn}`);
}
