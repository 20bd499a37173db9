import { existsSync, readdirSync } from "node:fs";
import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import { baselineOf } from "../../../protocol/state.ts";
import { Baseline } from "../../../protocol/values.ts";
import { unlessAborted } from "../../../sandbox/unless-aborted.ts";
import { Mutex } from "../../base/locks.ts";
import { getOrCompute } from "../../base/maps.ts";
import { digestOf, gatherCheckInputs } from "../../workspace/sandbox-inputs.ts";
import type { Sandboxes } from "../../workspace/sandboxes.ts";
import type { Job } from "../job.ts";
import { findPass, isConclusive, keepRun, readKept, sharesMachine } from "./kept-runs.ts";
import { failureLines, type Failures, newFailures, repeatedFailures } from "./output.ts";
import { rolesAt } from "./roles.ts";
import { runWatched, type TestRun } from "./run.ts";

// The set-up and the check on a commit that work starts from. They run once for each commit and environment,
// beside the agent where that is safe, and the outcome is kept in a file.

const ROOM_POLL_MS = 15_000;
const FAILURES_TOLD = 20;

export interface BaselineRequest {
  commit: string;
  commands: string[];
  setup: string | null;
  /** By default, the commit's test code. */
  tests?: string[];
  canary?: boolean;
  background?: boolean;
  /** The tests that failed in a first run, which this one is to confirm. */
  confirms?: string[];
}

interface Survey {
  /** The commit, the set-up and the check. */
  subject: string;
  stop: AbortController;
  /** Its run, or until its turn has come, the end of the one that it replaces. */
  running: Promise<unknown>;
}

/** By file. */
const running = new Map<string, Promise<unknown>>();
const surveys = new WeakMap<Job, Survey>();
/** An engine makes one background run at a time, since they take no slot in the pool. */
const backgroundLocks = new WeakMap<Sandboxes, Mutex>();

/** A kept run if there is one. Otherwise it waits for the one under way, or makes one. */
export async function obtainBaseline(
  job: Job,
  request: BaselineRequest,
  signal: AbortSignal,
): Promise<TestRun> {
  const file = await fileOf(job, request);
  for (;;) {
    const kept = readRun(job, file, request);
    if (kept) return kept;
    const other = running.get(file);
    if (!other) break;
    const show = (line: string | null): void =>
      request.background ? undefined : job.sandboxes.live.progress(job.task.id, line);
    show("Waiting for the check on the starting commit");
    await unlessAborted(other, signal).finally(() => show(null));
  }
  const run = runAndKeep(job, file, request, signal).finally(() => running.delete(file));
  running.set(
    file,
    run.catch(() => undefined),
  );
  return run;
}

/** A flaky test must not pass for one that already fails, so a failure that `work` shares is run a second time. */
export async function confirmedBaseline(
  job: Job,
  request: BaselineRequest,
  work: Failures,
  signal: AbortSignal,
): Promise<TestRun> {
  const first = await obtainBaseline(job, request, signal);
  const { tests } = first.failures;
  const sharesFailure = tests.length > 0 && newFailures(first.failures, work).length < work.tests.length;
  if (first.outcome !== "failed" || !sharesFailure || !isConclusive(first)) return first;
  const second = await obtainBaseline(job, { ...request, confirms: tests }, signal);
  return second.outcome === "interrupted" || isConclusive(second) ? second : first;
}

/**
 * Sees that the task learns how its starting commit fares. Call it before each step: it only does something when
 * that commit, the set-up or the check is new. It resolves once a kept run is recorded, and waits for no other.
 */
export function surveyBaseline(job: Job): Promise<void> | undefined {
  const { task, setup, kind } = job;
  if (task.check === null || kind.destination === "parent" || kind.readOnly) return undefined;
  const request = { commit: task.base.commit, commands: [task.check], setup, background: true };
  const subject = JSON.stringify(request);
  if (surveys.get(job)?.subject === subject) return undefined;
  const survey = { subject, stop: new AbortController(), running: releaseBaseline(job) };
  surveys.set(job, survey);
  return baselineOf(task) ? undefined : beginSurvey(job, survey, request);
}

/** Resolves when the task's run in the background, if one is under way, has ended. */
export async function untilSurveyed(job: Job, signal: AbortSignal): Promise<void> {
  const ended = surveys.get(job)?.running.catch(() => undefined);
  if (ended) await unlessAborted(ended, signal);
}

/** Stops what runs in the background for the task. Another that waits for it runs its own. */
export async function releaseBaseline(job: Job): Promise<void> {
  const survey = surveys.get(job);
  surveys.delete(job);
  survey?.stop.abort();
  await survey?.running.catch(() => undefined);
}

async function beginSurvey(job: Job, survey: Survey, request: BaselineRequest): Promise<void> {
  const { signal } = survey.stop;
  const folder = folderOf(job);
  const mayBeKept = existsSync(folder) && readdirSync(folder).some((name) => name.startsWith(request.commit));
  const kept = mayBeKept ? readRun(job, await fileOf(job, request), request) : null;
  if (kept) return recordBaseline(job, request, kept);

  const run = async (): Promise<void> => {
    // By then the agent's own set-up has filled the package cache, and the model has its first request.
    await job.journal.until(() => job.execution.step?.kind === "model", signal);
    if (!(await mayRunBesideAgent(job))) return;
    await getOrCompute(backgroundLocks, job.sandboxes, () => new Mutex()).run(async () => {
      while (!(await job.workspace.hasRoomForExtraSandbox())) await job.clock.sleep(ROOM_POLL_MS, signal);
      signal.throwIfAborted();
      const result = await (survey.running = obtainBaseline(job, request, signal));
      if (!signal.aborted) recordBaseline(job, request, result);
    });
  };
  run().catch(
    (error: unknown) => signal.aborted || console.error("Could not check a starting commit:", error),
  );
}

/** Tells the task, if this is the run of its own check on its own start, and news to it. */
export function recordBaseline(job: Job, { commit, commands, setup }: BaselineRequest, run: TestRun): void {
  const { task, journal } = job;
  const [check, ...more] = commands;
  const isOwn =
    commit === task.base.commit && setup === job.setup && check === task.check && more.length === 0;
  if (!isOwn || !isConclusive(run)) return;
  const failed = run.outcome === "passed" ? null : run.failedSetup ? "setup" : "check";
  const failures = failed ? failuresOf(run, FAILURES_TOLD) : [];
  if (failed && run.wantedHost) failures.push("(It was refused a host that nobody has approved.)");
  const baseline = { commit, check, failed, failures } as const;
  if (isDeepStrictEqual(Baseline.safeParse(baselineOf(task)).data, baseline)) return;
  // That a check which came with the goal fails before the work is no news, but the names of its tests are.
  const tell = failed !== null && (task.checkIsDefault || run.failedSetup || run.failures.tests.length > 0);
  journal.append({ type: "baseline.finished", task: task.id, baseline, tell });
}

/** The tests that failed, or else some lines that say why. */
export function failuresOf({ failures: { tests }, report }: TestRun, most: number): string[] {
  if (tests.length === 0) return failureLines(report, most);
  return [...tests.slice(0, most), ...(tests.length > most ? [`and ${tests.length - most} more`] : [])];
}

/** In a cluster, one more sandbox could take a task's room. */
async function mayRunBesideAgent({ task, sandboxes, journal }: Job): Promise<boolean> {
  const { sandbox } = task.binding;
  if (sharesMachine(task)) return false;
  // The agent has seen its set-up fail, and would learn nothing.
  if (journal.eventsOfType(task.id, "setup.finished").at(-1)?.outcome === "failed") return false;
  return !(await sandboxes.backend(sandbox)).reservesRoom;
}

async function runAndKeep(
  job: Job,
  file: string,
  request: BaselineRequest,
  signal: AbortSignal,
): Promise<TestRun> {
  const { commit, commands, setup, background, canary = false, confirms } = request;
  const tests =
    request.tests ?? (await rolesAt(job.store, [...commands, setup ?? ""], commit, new Map())).testCode;
  const watch = { tests, canary: canary ? "always" : "never", setup, background } as const;
  // Work that has landed was checked on the files that the next task starts from.
  const passed = confirms ? null : await findPass(job, commit, commands, watch);
  const run = passed ?? (await runWatched(job, commit, commands, watch, signal));
  if (confirms) run.failures = repeatedFailures(confirms, run.failures);
  if (!isConclusive(run) || signal.aborted) return run;
  await keepRun(job, file, run, { watched: tests, triedCanary: canary, confirmed: confirms !== undefined });
  return run;
}

/** Null unless one is kept that answers the request. */
function readRun(job: Job, file: string, request: BaselineRequest): TestRun | null {
  const run = readKept(job, file);
  if (!run) return null;
  // No work is judged by a failure that an answer from the person might have prevented.
  if (run.outcome === "failed" && run.wantedHost && !request.background) return null;
  if (run.outcome === "failed" && request.confirms && !run.confirmed) return null;
  const answers =
    (run.triedCanary || !request.canary) && isDeepStrictEqual(run.watched, request.tests ?? run.watched);
  return answers ? { ...run, output: run.report } : null;
}

function folderOf({ store }: Job): string {
  return path.join(store.folder, "..", "baselines");
}

/** Named after the commit, and a digest of all else that the outcome depends on. */
async function fileOf(job: Job, { commit, commands, setup }: BaselineRequest): Promise<string> {
  const { hosts, hostPorts, hostEnv } = job.task.binding.sandbox;
  const inputs = await gatherCheckInputs(job);
  const allowed = Object.keys(job.root.hosts).filter((host) => job.root.hosts[host] === "allowed");
  const reached = [...new Set([...hosts, ...job.project.hosts, ...allowed])].sort();
  // What answers on a host port may have changed since another task's run.
  const owner = hostPorts.length > 0 ? job.root.id : null;
  const digest = digestOf(inputs, [setup, commands, hostEnv.PATH, reached, hostPorts, owner]);
  return path.join(folderOf(job), `${commit}-${digest}.json`);
}
