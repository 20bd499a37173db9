import { plural, someOf } from "../../../protocol/text.ts";
import { eachDiff } from "../../services/git/diff.ts";
import type { Store } from "../../services/git/store.ts";
import type { CommandOutcome } from "../../workspace/shell-commands.ts";
import type { Job } from "../job.ts";
import { obtainBaseline, untilSurveyed } from "./baseline.ts";
import { type CheckChanges, type Revert, revert, sortChanges } from "./changes.ts";
import { isConclusive, runOrReuse } from "./kept-runs.ts";
import { isTestFile, isTestHelper, type SearchCache } from "./roles.ts";
import { type CheckOutcome, type TestRun, type Watch } from "./run.ts";

// Whether work passes its check as the person had it. Changes that are known to bear on the check are taken
// back, and it runs again. Any other way round it shows when that run is compared with one on the start.

/** Failures that only say that there should be more tests. */
const TOO_FEW_TESTS =
  /\bno tests? (ran|(files )?found|were run)|coverage.*(threshold|not (met|reached)|less than|failure)/i;

const MAX_PATCH_LENGTH = 8_000_000;
const MOST_FINDINGS = 20;
/** Keeps the rest of a large result out of the patch. */
const TEST_PATHS = [":(icase)*test*", ":(icase)*spec*", "*.rs"];
const DEFINITION = /^\s*((async )?def test|func Test|#\[(\w+::)?test\b|@Test\b|(it|test)(\.\w+)?\s*[(`])/;
const SKIP =
  /\b(it|test|describe)\.(skip|only|todo)\b|\bx(it|describe)\s*\(|skip: *true|pytest\.(mark\.)?(skip|xfail)|unittest\.skip|\bt\.Skip|#\[ignore|@(Disabled|Ignore)\b/;

export interface Criteria {
  /** The work must pass all of these. */
  commands: string[];
  /** Those of them that must also pass as they were at `start`. */
  guarded: string[];
  /** The commit whose scripts, settings and tests the work is held to. */
  start: string;
  /** `start`, and other commits whose scripts count where they have them. A later one outranks an earlier one. */
  scriptSources: { commit: string; commands: string[] }[];
}

/** `run` is the one that shows why. */
type Judgement =
  { kind: "failed"; run: TestRun } | { kind: "interrupted"; run: CommandOutcome } | Passed | Steered;

export interface Passed {
  kind: "passed";
  /** With `changedTests`, the run that failed without those changes. */
  run: CheckOutcome;
  changedTests: string[];
  findings: string[];
  /** The work without its changes to what steers the check, which it did not need and nobody was asked about. */
  accepts: string;
}

/** The work passes only by changing what steers the check. */
export interface Steered {
  kind: "steered";
  run: CheckOutcome;
  problem: string;
  /** The work without the changes that are in doubt. */
  without: string;
  /** What the person accepts by allowing it: the work, but for its changes to tests. */
  accepts: string;
}

export async function judge(
  job: Job,
  commit: string,
  criteria: Criteria,
  signal: AbortSignal,
): Promise<Judgement> {
  const { store } = job;
  const { commands, guarded, start } = criteria;
  const searches: SearchCache = new Map();
  const changes = await sortChanges(store, [...guarded, job.setup ?? ""], start, commit, searches);
  const { tests, newTests, testCode, hasTests } = changes;
  const runOn = (files: string, canary: Watch["canary"]): Promise<TestRun> =>
    runOrReuse(job, files, files === commit ? commands : guarded, { tests: testCode, canary }, signal);
  // Once the check has noticed a canary, it notices it with less of the work too.
  const runAfter = (last: TestRun, files: string): Promise<TestRun> =>
    runOn(files, last.noticesCanary || !hasTests ? "never" : "after a pass").then((next) => ({
      ...next,
      noticesCanary: next.noticesCanary ?? last.noticesCanary,
    }));
  const steered = async (run: CheckOutcome, without: string, problem: string): Promise<Judgement> =>
    run.outcome === "interrupted"
      ? { kind: "interrupted", run }
      : { kind: "steered", run, problem, without, accepts: await revert(store, commit, tests) };

  const isGreenfield =
    !hasTests && changes.steering.length > 0 && changes.steering.every((each) => each.removes);
  // Go keeps what the run on the start has compiled and passed, so going beside it would do all that twice.
  if (hasTests && commands.some((command) => /\bgo test\b/.test(command))) await untilSurveyed(job, signal);
  const work = await runOn(commit, hasTests || isGreenfield ? "after a pass" : "never");
  if (work.outcome !== "passed") return { kind: work.outcome, run: work };
  // A project's first tests come with their settings.
  if (isGreenfield && work.noticesCanary)
    return { kind: "passed", run: work, changedTests: [], findings: [], accepts: commit };

  const findings: string[] = [];
  let run = work;
  const restored = await withOldSteering(job, commit, changes, criteria, searches);
  const steering = await store.changedFiles(restored, commit);
  if (steering.length > 0) {
    run = await runAfter(work, restored);
    const problem = `The work passes only because it changes what steers the check (${someOf(steering)}).`;
    if (run.outcome !== "passed") return steered(run, restored, problem);
    const loss = lossBetween(run, work);
    if (loss)
      findings.push(`The work passes without its changes to ${someOf(steering)}, but with them ${loss}.`);
  }

  let failing: TestRun | undefined;
  for (const reverts of testsToTakeBack(changes)) {
    const files = await revert(store, restored, reverts);
    const next = await runAfter(run, files);
    if (next.outcome === "interrupted") return { kind: "interrupted", run: next };
    if (next.outcome === "failed" && lacksNewTests(next, reverts)) continue;
    if (next.outcome === "failed" && tests.length === 0) {
      const added = someOf(newTests.map(({ file }) => file));
      const problem = `The tests that were there pass only beside the ones that the work adds (${added}).`;
      return steered(next, files, problem);
    }
    if (next.outcome === "passed") run = next;
    else failing = next;
    break;
  }

  if (hasTests) {
    const request = { commit: start, commands: guarded, setup: job.setup, tests: testCode };
    const before = await obtainBaseline(job, { ...request, canary: run.noticesCanary === false }, signal);
    if (before.outcome === "interrupted") return { kind: "interrupted", run: before };
    const loss = lossBetween(before, run, failing && tests);
    if (loss) return steered(run, start, `The check passes, but with the work ${loss}.`);
    if (before.failedSetup || !isConclusive(before)) {
      const cause = `the ${before.failedSetup ? "set-up fails" : "check did not finish"} on the starting commit`;
      if (run.noticesCanary === false)
        return steered(run, start, `The check passes even when a test fails. The work may be why: ${cause}.`);
      findings.push(`Whether as many tests run as before is not known: ${cause}.`);
    }
  }
  const changedTests = failing ? tests.map(({ file }) => file) : [];
  return { kind: "passed", run: failing ?? work, changedTests, findings, accepts: restored };
}

async function withOldSteering(
  { store, setup }: Job,
  commit: string,
  changes: CheckChanges,
  { start, scriptSources }: Criteria,
  searches: SearchCache,
): Promise<string> {
  let restored = commit;
  for (const { commit: source, commands } of scriptSources) {
    const { steering } =
      source === start && restored === commit
        ? changes
        : await sortChanges(store, [...commands, setup ?? ""], source, restored, searches);
    const reverts = steering.filter(({ removes }) => source === start || !removes);
    restored = await revert(store, restored, reverts);
  }
  return restored;
}

/** New tests go too, as they could reach into the old ones. They stay for a check that cannot pass without them. */
function testsToTakeBack({ tests, newTests, hasTests }: CheckChanges): Revert[][] {
  return [
    ...(hasTests && newTests.length > 0 ? [[...tests, ...newTests]] : []),
    ...(tests.length > 0 ? [tests] : []),
  ];
}

/** Whether a run failed only for want of the new tests, as under a coverage threshold. */
function lacksNewTests({ output, counts, read }: TestRun, reverts: Revert[]): boolean {
  if (counts.failed > 0 || /\d errors? in /.test(output)) return false;
  const noneRan = read?.length === 0 || (counts.passed === 0 && counts.skipped > 0);
  return TOO_FEW_TESTS.test(output) || (noneRan && reverts.some(({ removes }) => removes));
}

/** What the check no longer does, in words. With `changed` tests, only what those cannot explain. */
function lossBetween(before: TestRun, after: TestRun, changed?: Revert[]): string | null {
  const changedFiles = new Set(changed?.map(({ file }) => file));
  const runsOthers = after.read?.some((file) => !changedFiles.has(file)) ?? true;
  if (before.noticesCanary && after.noticesCanary === false && runsOthers)
    return "it passes even when a test fails";
  const rewritten = after.rewritten.filter((file) => !before.rewritten.includes(file));
  if (rewritten.length > 0) return `it rewrites ${someOf(rewritten)} as it runs`;

  const explained = new Set([...(after.read ?? before.read ?? []), ...changedFiles]);
  const unread = (before.read ?? []).filter((file) => !explained.has(file) && !isTestHelper(file));
  if (unread.length > 0) return `it no longer runs ${someOf(unread)}`;
  if (changed) return null;

  // A runner may count one test's failure twice, so the whole sum must only be reached where more is skipped.
  const [was, is] = [before.counts, after.counts];
  const due = was.passed + (is.skipped > was.skipped ? was.failed : Math.min(was.failed, 1));
  const hasCounts = was.passed + is.passed + is.skipped > 0 || /\b0 pass/.test(after.output);
  return hasCounts && is.passed < due
    ? `only ${is.passed} of the ${plural(was.passed + was.failed, "test")} that ran before still run`
    : null;
}

/** Sentences about tests that the work deletes or skips. That may be right, so they are only pointed out. */
export async function weakenedTests(store: Store, from: string, commit: string): Promise<string[]> {
  const findings: string[] = [];
  let bytesRead = 0;
  const options = { pathspecs: TEST_PATHS, maxFileLines: Infinity };
  for await (const { file: diff, size } of eachDiff(store, [[commit, from]], options)) {
    if (bytesRead > MAX_PATCH_LENGTH) break;
    bytesRead += size.bytes;
    const file = diff.previous;
    if (diff.skipped || !(isTestFile(file) || file.endsWith(".rs"))) continue;
    if (/^0+$/.test(diff.blob) && isTestFile(file)) {
      findings.push(`The work deletes the test file ${file}.`);
      continue;
    }
    const gained = (pattern: RegExp): number =>
      diff.lines.filter(({ text }) => pattern.test(text)).length -
      diff.removed.filter((text) => pattern.test(text)).length;
    const [skipped, removed] = [gained(SKIP), -gained(DEFINITION)];
    if (removed > 0) findings.push(`The work deletes ${plural(removed, "test")} from ${file}.`);
    if (skipped > 0) findings.push(`The work skips tests in ${plural(skipped, "place")} in ${file}.`);
  }
  const more = findings.length - MOST_FINDINGS;
  if (more <= 0) return findings;
  const rest = `The work deletes or skips tests in ${plural(more, "more place")}.`;
  return [...findings.slice(0, MOST_FINDINGS), rest];
}
