import { createHash } from "node:crypto";
import type { Crossing } from "../../../protocol/attempts.ts";
import type { Proof, Trial } from "../../../protocol/proof.ts";
import { shorten } from "../../../protocol/text.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { startOfChanges } from "../../services/git/base.ts";
import { settingsAt } from "../../services/settings.ts";
import type { Job } from "../job.ts";
import { sharesMachine } from "./kept-runs.ts";
import { NOT_A_PROGRAM } from "./run.ts";
import { type SplitChange, splitChange, withTests } from "./test-changes.ts";
import { commandFor } from "./test-commands.ts";
import { runTests, type TestResults } from "./test-runs.ts";

// Tries a change's new tests on other code: that of its start, or another attempt's. No model takes part, and each run
// is journalled, so that after a restart the same questions are answered up to where the engine stopped.

const MOST_FAILURES = 500;
const FAILURES_NAMED = 10;
const MAX_NAME_LENGTH = 200;

/** By a trial's key, or by project where two sandboxes could meet. */
const running = new KeyedMutex();

/** Gives the command that runs the tests which a commit has. */
type Runner = (commit: string) => Promise<string | null>;

/** What the new tests do on some code. `fail` and `missing` are as in a proof. */
interface Outcome {
  verdict: Exclude<Proof["verdict"], "none">;
  /** Only those that the code does not fail with the old tests too. */
  failures: Trial["failures"];
}

/** A change's new tests, and what is known of them. */
export interface Suite extends SplitChange {
  proof: Proof;
  /** Left out unless they pass steadily with the change, and so can judge other code. */
  runner?: Runner;
  /** Their failures without the change. */
  failures: Trial["failures"];
}

/** Finds out whether the new tests of a commit of the task's fail without the rest of it, and records that. */
export async function prove(job: Job, commit: string, signal: AbortSignal): Promise<Suite> {
  const { task, store, journal } = job;
  const start = startOfChanges(task);
  const split = await splitChange(store, [task.check ?? "", job.setup ?? ""], start, commit);
  const files = split.tests.flatMap(({ file, mode }) => (Number(mode) === 0 ? [] : file));
  const proof: Proof = {
    commit,
    files,
    verdict: files.length > 0 ? "unknown" : "none",
    command: null,
    failures: [],
  };
  let suite: Suite = { ...split, proof, failures: [] };

  for (const runner of files.length > 0 ? await runnersFor(job, files) : []) {
    const command = await runner(commit);
    if (command === null || command === suite.proof.command) continue;
    const own = await trial(job, commit, command, signal, true);
    if (own.outcome === "flaky")
      suite = { ...split, proof: { ...proof, verdict: "flaky", command }, failures: [] };
    if (own.outcome === "flaky") break;
    // A check may have failures that have nothing to do with the change.
    if ((await against(job, own, start, runner, signal)).verdict !== "pass") continue;
    const { verdict, failures } = await tryOn(job, start, split, runner, signal);
    if (verdict === "unknown") continue;
    const found = { ...proof, verdict, command, failures: namesOf(failures) };
    suite = { ...split, proof: found, failures, ...(verdict !== "flaky" && { runner }) };
    // They may only have passed because this command does not run them.
    if (verdict !== "pass") break;
  }
  if (suite.proof.verdict === "pass" && !(await noticesTests(job, suite, signal)))
    suite = { ...split, proof, failures: [] };
  journal.append({ type: "tests.proved", task: task.id, proof: suite.proof });
  return suite;
}

/** A command that does not run the tests passes even when they are no programs. */
async function noticesTests(job: Job, { tests, proof }: Suite, signal: AbortSignal): Promise<boolean> {
  const blob = await job.store.run(["hash-object", "-w", "--stdin"], { input: NOT_A_PROGRAM });
  const broken = tests.flatMap((test) =>
    proof.files.includes(test.file) ? { ...test, blob, isInline: false } : [],
  );
  const commit = await withTests(job.store, proof.commit, broken);
  return (await trial(job, commit, proof.command ?? "", signal)).outcome !== "passed";
}

/** How the code of one change fares on the new tests of another from the same start. Null if those can judge nothing. */
export async function cross(
  job: Job,
  code: Suite,
  suite: Suite,
  signal: AbortSignal,
): Promise<Crossing | null> {
  if (!suite.runner) return null;
  const bare = await withTests(job.store, code.proof.commit, code.oldTests);
  const { verdict, failures } = await tryOn(job, bare, suite, suite.runner, signal);
  if (verdict !== "fail")
    return {
      outcome: verdict === "pass" ? "passes" : verdict === "missing" ? "unfit" : "unknown",
      failures: [],
    };
  // Of a file that did not load without the change, it is not known which tests would have passed.
  const isAsked = ({ name, isMissing }: Trial["failures"][number]): boolean =>
    isMissing || name === "" || failures.some((failure) => [name, ""].includes(failure.name));
  return { outcome: suite.failures.some(isAsked) ? "fails" : "breaks", failures: namesOf(failures) };
}

/** The task's check, the project's, and the files by themselves. With no sandbox, only what the person chose runs unasked. */
async function runnersFor(job: Job, files: string[]): Promise<Runner[]> {
  const { check, binding } = job.task;
  const own: Runner = () => Promise.resolve(check);
  if (binding.sandbox.backend === "none") return [own];
  const project = await settingsAt(job, job.project.root, job.environment);
  return [own, () => Promise.resolve(project.check), (commit) => commandFor(job.store, commit, files)];
}

async function tryOn(
  job: Job,
  code: string,
  { tests }: SplitChange,
  runner: Runner,
  signal: AbortSignal,
): Promise<Outcome> {
  const commit = await withTests(job.store, code, tests);
  const command = await runner(commit);
  if (command === null) return { verdict: "unknown", failures: [] };
  return against(job, await trial(job, commit, command, signal), code, runner, signal);
}

/** Leaves out of a trial what fails on `reference` too. */
async function against(
  job: Job,
  { outcome, failures: all }: Trial,
  reference: string,
  runner: Runner,
  signal: AbortSignal,
): Promise<Outcome> {
  if (outcome !== "failed") return { verdict: outcome === "passed" ? "pass" : outcome, failures: [] };
  const command = await runner(reference);
  const before = command === null ? null : await trial(job, reference, command, signal);
  const known = before?.failures.map(({ name }) => name) ?? [];
  const isUnclear = known.length > 0 && [...known, ...all.map(({ name }) => name)].includes("");
  if (isUnclear || before?.outcome === "unknown") return { verdict: "unknown", failures: [] };
  const failures = all.filter(({ name }) => !known.includes(name));
  if (failures.length === 0) return { verdict: "pass", failures };
  return { verdict: failures.every(({ isMissing }) => isMissing) ? "missing" : "fail", failures };
}

/** The recorded one, or else a new one in a slot of the pool. With `twice`, a pass is repeated too. */
async function trial(
  job: Job,
  commit: string,
  command: string,
  signal: AbortSignal,
  twice = false,
): Promise<Trial> {
  const { journal, store, root } = job;
  const subject = JSON.stringify([root.id, await store.treeOf(commit), job.setup, command]);
  const key = createHash("sha256").update(subject).digest("hex").slice(0, 16);
  return running.run(sharesMachine(job.task) ? root.project : key, async () => {
    const known = journal.eventsOfType(root.id, "tests.tried").find((event) => event.key === key);
    if (known) return known.trial;
    const again = (runs: TestResults[]): boolean =>
      runs.length === 1 && !runs[0]?.wasCutShort && (twice || runs[0]?.outcome === "failed");
    const runs = await job.workspace.inExtraSlot(signal, () =>
      runTests(job, commit, command, signal, { again, background: true, name: key }),
    );
    signal.throwIfAborted();
    const made = trialOf(runs);
    // What the machine or the network prevented is worth another try.
    if (made.outcome !== "unknown") journal.append({ type: "tests.tried", task: root.id, key, trial: made });
    return made;
  });
}

function trialOf(runs: TestResults[]): Trial {
  if (
    runs.some(
      ({ outcome, failedSetup, wasCutShort }) => outcome === "interrupted" || failedSetup || wasCutShort,
    )
  )
    return { outcome: "unknown", failures: [] };
  if (runs.every(({ outcome }) => outcome === "passed")) return { outcome: "passed", failures: [] };
  const [first = [], ...later] = runs.map(({ outcome, causes, mentionsMissing }) =>
    outcome === "failed" && causes.length === 0 ? [{ name: "", isMissing: mentionsMissing }] : causes,
  );
  const failures = first
    .filter(({ name }) => later.every((run) => run.some((failure) => failure.name === name)))
    .slice(0, MOST_FAILURES)
    .map(({ name, isMissing }) => ({ name: shorten(name, MAX_NAME_LENGTH), isMissing }));
  return { outcome: failures.length > 0 ? "failed" : "flaky", failures };
}

/** Of those that got as far as an assertion. */
function namesOf(failures: Trial["failures"]): string[] {
  return failures.flatMap(({ name, isMissing }) => (name && !isMissing ? name : [])).slice(0, FAILURES_NAMED);
}
