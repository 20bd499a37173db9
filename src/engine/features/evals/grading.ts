// The hidden tests: whether they tell a case's real fix from no fix, and whether an agent's work passes them.
// Taken as a change to the case's commit, that work has undone the tests. So the code that guards an ordinary check
// restores them, Rust's inline tests included, where copying files could not.
import type { PassedOver } from "../../../protocol/commands/evals.ts";
import { escapeRegex, someOf } from "../../../protocol/text.ts";
import type { ConfiguredCommands } from "../../../protocol/values.ts";
import { changesBetween, treeWith } from "../../services/git/commits.ts";
import { asUtf8, ENGINE_IDENTITY } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";
import { sortChanges } from "../../tasks/checks/changes.ts";
import { newFailures } from "../../tasks/checks/output.ts";
import { DEPENDENCY_LIST } from "../../tasks/checks/roles.ts";
import { runWatched, type TestRun } from "../../tasks/checks/run.ts";
import { readPasses, runTests, type TestResults } from "../../tasks/checks/test-runs.ts";
import { recordedCheck } from "../../tasks/checks/verify.ts";
import type { Job } from "../../tasks/job.ts";
import { isSourceFile } from "../../workspace/left-out.ts";
import { addedCode, trySetup } from "./answer.ts";
import type { CaseEnvironment } from "./environment.ts";
import { withSlot, type Workbench } from "./workbench.ts";

const MANIFEST = /(^|\/)(Cargo|pyproject)\.toml$/;

/** How often `eval make` runs the tests again in one sandbox, before the change and after it, to find flaky ones. */
const RUNS_BEFORE = 2;
const RUNS_AFTER = 3;

/** Code without the fix may hang. It gets this many times as long as the fix took, and some time on top. */
const SLOWDOWN = 10;
const GRACE_MS = 5 * 60_000;

export interface Case extends ConfiguredCommands {
  id: string;
  goal: string;
  base: string;
  /** Has the real fix and the hidden tests. */
  commit: string;
  tests?: string[];
}

type Checked = CaseEnvironment & { check: string };

type Run = Pick<TestResults, "outcome" | "failedSetup" | "wasCutShort" | "failures" | "counts" | "report"> &
  Partial<Pick<TestRun, "noticesCanary">>;

export interface Proof {
  environment: Checked;
  /** The base with the hidden tests. */
  unfixed: string;
  /** The files of tests that the commit adds or changes. Not those that hold some of the fix too, as in Rust. */
  tests: string[];
  /** The tests that the fix makes pass, where the runner names them. */
  mended: string[];
  /** Those of the hidden tests that the runner names as passed with the fix. */
  duePasses: string[];
  before: Run | null;
  after: Run;
  timeLimitMs: number;
}

export interface Rejection {
  passedOver: PassedOver;
  /** Its log has the runs. */
  job?: Job;
  /** The check was refused the network. */
  wantedHost?: boolean;
}

/**
 * `work` with all that judges it as the case's commit has it: the tests, the check's scripts and settings, and the
 * dependencies. Taken as a change to that commit, the work has undone them, which is what `sortChanges` finds.
 */
export async function withHiddenTests(
  store: Store,
  { commit, tests: named = [] }: Case,
  { setup, check }: CaseEnvironment,
  work: string,
): Promise<{ commit: string; tests: string[] }> {
  const { steering, tests, newTests } = await sortChanges(store, [check ?? "", setup ?? ""], commit, work);
  const whole = (await changesBetween(store, work, commit)).filter(({ path }) => {
    const file = asUtf8(path);
    return named.includes(file) || DEPENDENCY_LIST.test(file) || MANIFEST.test(file);
  });
  const tree = await treeWith(store, work, [...steering, ...tests, ...newTests, ...whole]);
  const files = [...new Set([...tests.map(({ file }) => file), ...named])];
  // In a small project, the check's script holds the tests itself.
  const scripts = steering.flatMap(({ file }) => (isSourceFile(file) && check?.includes(file) ? file : []));
  return {
    commit: await store.commit(tree, [work], "Add the hidden tests", ENGINE_IDENTITY),
    tests: files.some(isSourceFile) ? files : [...files, ...scripts],
  };
}

/** Finds the first of `environments` in which the case holds. With `findsFlaky`, the tests run several times. */
export async function prove(
  bench: Workbench,
  tried: Case,
  environments: CaseEnvironment[],
  signal: AbortSignal,
  findsFlaky = false,
): Promise<Proof | Rejection> {
  let first: Rejection | undefined;
  for (const { setup, check, ...rest } of environments) {
    if (check === null) continue;
    const attempt = (command: string | null): Promise<Proof | Rejection> =>
      proveIn(bench, tried, { ...rest, setup: command, check }, signal, findsFlaky);
    let outcome = await attempt(setup);
    // Maven and others fetch a part of what they need only when the tests run, and only the set-up has a network.
    if ("passedOver" in outcome && outcome.wantedHost && tried.setup === undefined)
      outcome = await attempt(
        `${setup === null ? "" : `${setup} && `}{ (${check}) > /dev/null 2>&1 || true; }`,
      );
    if (!("passedOver" in outcome) || !["setup", "failsAfter"].includes(outcome.passedOver)) return outcome;
    first ??= outcome;
  }
  return first ?? { passedOver: "noCheck" };
}

async function proveIn(
  bench: Workbench,
  tried: Case,
  environment: Checked,
  signal: AbortSignal,
  findsFlaky: boolean,
): Promise<Proof | Rejection> {
  const { id, base, commit } = tried;
  const { commit: unfixed, tests: touched } = await withHiddenTests(bench.store, tried, environment, base);
  const fix = await bench.store.changedFiles(unfixed, commit);
  const tests = touched.filter((file) => !fix.includes(file));
  const job = await bench.addTask({ case: id, goal: `Try the case ${id}`, base, environment });
  const reject = (passedOver: PassedOver, wantedHost?: boolean): Rejection => ({
    passedOver,
    job,
    wantedHost,
  });
  const repeated = (files: string, times: number) => async (stop: AbortSignal) =>
    runTests(job, files, environment.check, stop, { again: ({ length }) => findsFlaky && length < times });

  return withSlot(job, signal, async () => {
    const startedAt = job.clock.now();
    const [after] = await recorded(job, "with the real fix", commit, signal, async (stop) => [
      await runWithCanary(job, commit, environment.check, tests, stop),
    ]);
    const timeLimitMs = GRACE_MS + SLOWDOWN * Math.max(0, job.clock.now() - startedAt);
    if (!after || after.failedSetup) return reject("setup");
    // Other tests may fail there for good, as for want of a network, if the runner says which.
    if (after.outcome !== "passed" && (after.wasCutShort || after.failures.tests.length === 0))
      return reject("failsAfter", after.wantedHost);

    const runs = await recorded(
      job,
      "without a fix",
      unfixed,
      signal,
      repeated(unfixed, RUNS_BEFORE),
      timeLimitMs,
    );
    const [before = null] = runs;
    const passing = runs.filter((run) => failsNoMore(run, after));
    if (passing.length > 0 && passing.length < runs.length) return reject("flaky");
    if (passing.length > 0)
      return after.outcome === "passed" ? reject("passesBefore") : reject("failsAfter", after.wantedHost);

    const setUp = await trySetup(job, unfixed, commit, signal);
    if (setUp !== "works") return reject(setUp === "fails" ? "setup" : "released");
    if (findsFlaky) {
      const again = await recorded(
        job,
        "with the real fix again",
        commit,
        signal,
        repeated(commit, RUNS_AFTER),
      );
      if (!again.every((run) => failsNoMore(run, after) && failsNoMore(after, run))) return reject("flaky");
    }
    const mended = before?.failures.tests.filter((test) => !after.failures.tests.includes(test)) ?? [];
    const written = (await addedCode(bench.store, base, unfixed)).join("\n");
    const duePasses = (await readPasses(after.output)).filter((test) => definesTest(written, test));
    return { environment, unfixed, tests, mended, duePasses, before, after, timeLimitMs };
  });
}

/** By its name as written. One that is made up as the tests run may differ with the code. */
function definesTest(code: string, id: string): boolean {
  const name = escapeRegex(id.split(/ > |::/).at(-1) ?? id);
  return new RegExp(`["'\`]${name}["'\`]|\\b(def|fn|func) ${name}\\(`).test(code);
}

/** Why an agent's work does not solve the case, or null when it does. */
export async function grade(
  job: Job,
  graded: Case,
  proof: Proof,
  work: string,
  signal: AbortSignal,
): Promise<string | null> {
  const { environment, tests, timeLimitMs } = proof;
  if ((await job.store.changedFiles(graded.base, work)).length === 0) return "It changed nothing.";
  const { commit } = await withHiddenTests(job.store, graded, environment, work);
  const check = async (stop: AbortSignal): Promise<TestRun[]> => [
    await runWithCanary(job, commit, environment.check, tests, stop),
  ];
  const [run] = await withSlot(job, signal, () =>
    recorded(job, "with the hidden tests", commit, signal, check, timeLimitMs),
  );
  if (run?.outage) throw new Error(`The ${run.outage.cause} failed: ${run.outage.sign}`);
  return run ? faultOf(run, proof) : "The tests do not end.";
}

async function faultOf(run: TestRun, { before, after, duePasses }: Proof): Promise<string | null> {
  if (run.failedSetup) return "The set-up fails on its work.";
  if (!failsNoMore(run, after)) {
    const failed = run.failures.tests.filter((test) => !after.failures.tests.includes(test));
    return failed.length > 0 ? `These tests fail: ${someOf(failed, 3)}.` : "The hidden tests fail.";
  }
  // Code can end or skip the tests that load it. The canary shows that, but only in a check that passes. There, not
  // all of the real fix's tests are due, as it may bring its own doctests.
  const hasCanary = after.outcome === "passed";
  const due = Math.min(after.counts.passed, hasCanary ? (before?.counts.passed ?? 0) + 1 : Infinity);
  // There is no canary where the check has ended before it opened a hidden test.
  const missesCanary = hasCanary ? after.noticesCanary && !run.noticesCanary : run.noticesCanary === false;
  const passed = new Set(await readPasses(run.output));
  const runsFewer = run.counts.passed < due || !duePasses.every((test) => passed.has(test));
  const isEvaded = missesCanary || runsFewer || run.counts.skipped > after.counts.skipped;
  return isEvaded ? "Its code keeps tests from running." : null;
}

function failsNoMore(run: Run, other: Run): boolean {
  if (run.outcome === "passed") return true;
  if (other.outcome === "passed" || run.failedSetup || run.wasCutShort) return false;
  return run.failures.tests.length > 0 && newFailures(other.failures, run.failures).length === 0;
}

/** After a pass, the tests are broken on purpose, to see that the check notices. */
function runWithCanary(
  job: Job,
  commit: string,
  check: string,
  tests: string[],
  signal: AbortSignal,
): Promise<TestRun> {
  return runWatched(
    job,
    commit,
    [check],
    { tests: tests.filter(isSourceFile), canary: "after a pass" },
    signal,
  );
}

/** Puts the runs of one sandbox into the task's log. Gives none where they have not ended in time. */
async function recorded<Result extends Run>(
  job: Job,
  label: string,
  commit: string,
  signal: AbortSignal,
  run: (signal: AbortSignal) => Promise<Result[]>,
  timeLimitMs?: number,
): Promise<Result[]> {
  const limit = timeLimitMs === undefined ? [] : [AbortSignal.timeout(Math.ceil(timeLimitMs))];
  const stop = AbortSignal.any([signal, ...limit]);
  const command = `${job.task.check ?? ""} (${label})`;
  const { runs } = await recordedCheck(job, command, commit, async () => {
    const made = await run(stop).catch((error: unknown) => {
      if (stop.aborted) return [];
      throw error;
    });
    signal.throwIfAborted();
    const runs = stop.aborted ? [] : made;
    const report = runs.map((each) => each.report).join("\n\n") || "It did not end in time.";
    const passed = runs.length > 0 && runs.every(({ outcome }) => outcome === "passed");
    return { runs, command, report, outcome: passed ? "passed" : "failed", exitCode: null } as const;
  });
  return [...runs];
}
