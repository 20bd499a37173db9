import path from "node:path";
import type { Control, Sandbox } from "../../../sandbox/sandbox.ts";
import { copyIncludedFiles } from "../../services/environment/included-files.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { cloneInto } from "../../services/git/transfer.ts";
import type { PreparedCopy } from "../../workspace/check-pool.ts";
import { GIT_HEAD, pathsIn, watchReads } from "../../workspace/file-reads.ts";
import { type JunitFiles, watchJunitFiles } from "../../workspace/junit-files.ts";
import { keptToRegistries, wantedNewHost } from "../../workspace/network.ts";
import { outlastOutages, retryOutages } from "../../workspace/outages.ts";
import { type CheckInputs, gatherCheckInputs } from "../../workspace/sandbox-inputs.ts";
import { prepareChecksAfter, shareCacheOfBase } from "../../workspace/setup.ts";
import { type CommandOutcome, runProjectCommand } from "../../workspace/shell-commands.ts";
import type { Job } from "../job.ts";
import {
  countTests,
  type Failures,
  NO_FAILURES,
  readFailures,
  summariseFailures,
  type TestCounts,
} from "./output.ts";
import { isTestFile } from "./roles.ts";

// Runs a check on a clean checkout, and watches what it does with the tests, in ways that hold for any runner.

const LIST_REWRITTEN = `git -c core.fsmonitor= diff --name-only -z --diff-filter=MDT "$1"`;
/**
 * The statement goes at a test's end, or before the line that may end it successfully. Where that line is
 * inside a block, the statement takes the file's place.
 */
const BREAK_TESTS = String.raw`
  failing='s/exit[ (]+[1-9][0-9]* *([);}]|$)//g'
  ending='(^|[^[:alnum:]_])(exit([ (;]|$)|exec )|__main__|^([[:alnum:]_]+\.)?(main|run[[:alnum:]_]*|finish|(test_)?done)\(|^test_done|shunit'
  while IFS= read -rd '' file && IFS= read -rd '' place && IFS= read -rd '' statement; do
    [[ -f $file ]] || continue
    line=$([[ $place == last ]] && sed -E "$failing" "$file" | grep -m 1 -nE "$ending")
    if [[ $place == whole || $line =~ ^[0-9]+:[[:space:]] ]]; then text=$statement
    elif [[ $line =~ ^[0-9]+ ]]; then
      text=$(awk -v n="$BASH_REMATCH" -v s="$statement" 'NR == n { print s } { print }' "$file")
    else text=$(cat "$file"; printf '\n%s' "$statement"); fi
    printf '%s\n' "$text" > "$file" && echo broken
  done`;
/** Only running a statement prints this, and a linter that quotes the statement does not. */
const CANARY = "pitwall-canary";
const MOST_BROKEN = 500;
/** In a compiled language, the other packages' results then come from the cache. */
const MOST_BROKEN_COMPILED = 3;
/** Statements that fail when a file is run, and tests that fail in a file that is compiled. */
const STATEMENTS: [RegExp, string][] = [
  [/\.[cm]?[jt]sx?$/, 'throw new Error("pitwall" + "-canary");'],
  [/\.py$/, 'raise RuntimeError("pitwall" + "-canary")'],
  [/\.rb$/, 'raise "pitwall" + "-canary"'],
  [/\.(ba)?sh$/, 'echo "pitwall""-canary"; exit 1'],
];
const COMPILED_TESTS: Partial<Record<string, (n: number) => string>> = {
  ".go": (n) => `func TestPitwallCanary${n}(t *testing.T) { t.Fatal("pitwall" + "-canary") }`,
  ".rs": () => '#[test]\nfn pitwall_canary() {\n    panic!("{}-canary", "pitwall");\n}',
};
export const NOT_A_PROGRAM = `${CANARY} )]}`;

/** Unless these are shared, every check compiles Go's standard library and fetches Java's test runners anew. */
const FILLED_BY_CHECKS = ["go/build", "maven", "gradle"];

type Run = (command: string) => Promise<CommandOutcome>;
/** `hasUsedGit` says whether anything has run git there since the clone, or may have. */
type Use = (run: Run, control: Control, hasUsedGit: () => Promise<boolean>) => Promise<CheckOutcome>;

export function checkWorkspaceOf(execution: string): string {
  return `check-${execution}`;
}

export interface CheckoutOptions {
  /** In place of the task's own. */
  setup?: string | null;
  /** Beside the agent: it shows nothing, and asks nobody. */
  background?: boolean;
  /** Tells its workspace from those of the task's other runs at the same time. */
  name?: string;
  /** Where the caller has gathered them, to know what the run depends on. With them, `isRepeatable` is found out. */
  inputs?: CheckInputs;
}

export interface CheckOutcome extends CommandOutcome {
  failures?: Failures;
  /** The failures by cause, which the agent gets in place of `report`. */
  summary?: string;
  /** In the background, it was refused a host that the person might have allowed. */
  wantedHost?: boolean;
  /** It passed without a look at git's history, or at any host but a package registry. */
  isRepeatable?: boolean;
  /** It was not run: it had passed on the same files at this time. */
  reusedFrom?: number;
}

/**
 * Sets up a clean checkout of `commit` in a sandbox of its own, or takes a prepared copy, and lets `use` run commands
 * there. After an outage, all of that is done again.
 * The agent is idle meanwhile, so its slot in the pool covers this sandbox.
 */
export function onCleanCheckout(
  job: Job,
  commit: string,
  signal: AbortSignal,
  use: Use,
  options: CheckoutOptions = {},
): Promise<CheckOutcome> {
  const attempt = (): Promise<CheckOutcome> => checkOut(job, commit, signal, use, options);
  return options.background
    ? retryOutages(job, signal, attempt, () => undefined)
    : outlastOutages(job, commit, signal, attempt);
}

async function checkOut(
  job: Job,
  commit: string,
  signal: AbortSignal,
  use: Use,
  options: CheckoutOptions,
): Promise<CheckOutcome> {
  const { setup = job.setup, background = false, name = background ? "start" : undefined } = options;
  const { task, store, repo, sandboxes, clock } = job;
  const inputs = options.inputs ?? (await gatherCheckInputs(job));
  const { backend } = inputs;
  const isOwnSetup = setup === job.setup;
  const prepared = isOwnSetup ? await takePrepared(job, inputs, commit, background, signal) : null;
  const workspace = prepared?.workspace ?? checkWorkspaceOf(job.ids.execution) + (name ? `-${name}` : "");
  sandboxes.checkouts.add(workspace);
  // A crash may have left one behind.
  if (!prepared) await backend.removeWorkspace(workspace);
  let sandbox: Sandbox | undefined;
  try {
    const purpose = background ? "background" : "check";
    const started = await sandboxes.start(job, purpose, workspace, signal, { inputs, prepared });
    const { control } = (sandbox = started.sandbox);
    if (!prepared) {
      const identity = await identityOf(repo);
      await cloneInto(control, store, { head: commit, files: commit, branch: task.branch, identity });
      await copyIncludedFiles(control, started.files);
    }
    const readsOfGit = options.inputs && (await watchReads(control, [GIT_HEAD]));
    const commands: string[] = [];
    const run: Run = (command) => {
      commands.push(command);
      prepared?.replace();
      return runProjectCommand(job, started.sandbox, command, signal);
    };
    const hasUsedGit = async (): Promise<boolean> => {
      const reads = await readsOfGit?.();
      return !reads?.isWhole || reads.files.length > 0;
    };

    const startedAt = clock.now();
    const setUp = setup === null || prepared ? null : await run(setup);
    // As after a restart of the engine. The next checks may then have a copy.
    if (isOwnSetup && setUp?.outcome === "passed")
      await prepareChecksAfter(job, sandbox, (clock.now() - startedAt) / 1000);
    const result: CheckOutcome =
      setUp && setUp.outcome !== "passed" ? setUp : await use(run, control, hasUsedGit);
    // A model's commands must share nothing.
    const isPersons = commands.every((command) => command === task.binding.setup || command === task.check);
    if (commit === task.base.commit && isPersons && result.outcome !== "interrupted")
      await shareCacheOfBase(job, { sandbox, workspace }, FILLED_BY_CHECKS, signal);
    const isRepeatable = result.isRepeatable && (await keptToRegistries(sandbox));
    return { ...result, isRepeatable, wantedHost: wantedNewHost(sandbox) };
  } finally {
    await sandbox?.stop();
    if (prepared) prepared.release();
    else
      await backend
        .removeWorkspace(workspace)
        .catch((error: unknown) => console.error("Could not remove a check's workspace:", error));
    sandboxes.checkouts.delete(workspace);
  }
}

async function takePrepared(
  job: Job,
  inputs: CheckInputs,
  commit: string,
  background: boolean,
  signal: AbortSignal,
): Promise<PreparedCopy | null> {
  const { task, sandboxes } = job;
  const pool =
    task.eval || task.binding.setUpAheadAfter === undefined
      ? undefined
      : sandboxes.prewarmed.checksOf(task.project);
  if (!pool) return null;
  const show = (line: string | null): void =>
    background ? undefined : sandboxes.live.progress(task.id, line);
  show("Getting a prepared copy for the check");
  return pool.take(job, inputs, commit, signal).finally(() => show(null));
}

/** The verdict of the first command that does not pass, or else of the last, with the output of all. */
async function runInOrder(run: Run, commands: string[]): Promise<CommandOutcome> {
  let verdict: CommandOutcome = { outcome: "passed", command: "", exitCode: 0, report: "", output: "" };
  for (const command of commands) {
    const next = await run(command);
    verdict = { ...next, output: `${verdict.output}\n${next.output}` };
    if (verdict.outcome !== "passed") break;
  }
  return verdict;
}

export interface TestRun extends CheckOutcome {
  /** It got no further than the set-up. */
  failedSetup: boolean;
  failures: Failures;
  counts: TestCounts;
  /** The test files that the check opened. Null where neither access times nor inotify can tell. */
  read: string[] | null;
  /** The test files that the set-up or the check changed. */
  rewritten: string[];
  /** Whether the check notices tests that are broken on purpose. Null when that was not tried. */
  noticesCanary: boolean | null;
}

export interface Watch extends CheckoutOptions {
  /** Files of test code. */
  tests: string[];
  /** When to try the canary, which runs the check a second time in the same sandbox. */
  canary: "never" | "after a pass" | "always";
}

export async function runWatched(
  job: Job,
  commit: string,
  commands: string[],
  { tests, canary, ...options }: Watch,
  signal: AbortSignal,
): Promise<TestRun> {
  const unseen = { counts: countTests(""), read: null, rewritten: [], noticesCanary: null };
  let seen: Pick<TestRun, keyof typeof unseen> = unseen;
  const watch: Use = async (run, control, hasUsedGit) => {
    seen = { ...unseen };
    const junit = await watchJunitFiles(control);
    const listRead = tests.length > 0 ? await watchReads(control, tests) : null;
    const ran = await runInOrder(run, commands);
    seen.counts = countTests(ran.output);
    const { failures, summary } = await failuresOf(job, ran, junit);
    // Once tests have run, words about the network are likelier to be theirs.
    const hasRunTests = failures.tests.length + seen.counts.passed + seen.counts.failed > 0;
    const isRepeatable = ran.outcome === "passed" && !(await hasUsedGit());
    const first = { ...ran, failures, summary, isRepeatable, outage: hasRunTests ? undefined : ran.outage };
    if (tests.length === 0 || first.outcome === "interrupted") return first;

    // A test that cannot be shown to have run counts as left out.
    if (listRead) seen.read = (await listRead()).files;
    seen.rewritten = pathsIn((await control.run(LIST_REWRITTEN, { args: [commit] })).stdout).filter(
      isTestFile,
    );
    const passed = first.outcome === "passed";
    if (canary === "never" || (canary === "after a pass" && !passed)) return first;
    // A test that fails already would never reach its end.
    if (!(await breakTests(control, seen.read ?? tests, passed ? "last" : "whole"))) return first;
    const second = await runInOrder(run, commands);
    seen.noticesCanary = second.outcome === "failed" && (passed || second.output.includes(CANARY));
    return second.outcome === "interrupted" ? second : first;
  };
  const verdict = await onCleanCheckout(job, commit, signal, watch, options);
  if (verdict.failures) return { ...verdict, ...seen, failures: verdict.failures, failedSetup: false };
  const failures = await readFailures(job.secrets.mask(verdict.output), []);
  return { ...verdict, ...unseen, failures, failedSetup: verdict.outcome === "failed" };
}

async function failuresOf(
  { secrets }: Job,
  ran: CommandOutcome,
  files: JunitFiles,
): Promise<{ failures: Failures; summary?: string }> {
  if (ran.outcome !== "failed") return { failures: NO_FAILURES };
  const output = secrets.mask(ran.output);
  const junit = (await files.read()).map((xml) => secrets.mask(xml));
  // Of a run that was cut short, the output says more.
  const summary = ran.wasCutShort ? undefined : await summariseFailures({ ...ran, output }, junit);
  // The command may hold a secret, and a report may have escaped one.
  return { failures: await readFailures(output, junit), summary: summary && secrets.mask(summary) };
}

/** False when none of the files is there. */
async function breakTests(control: Control, files: string[], place: "last" | "whole"): Promise<boolean> {
  let compiled = 0;
  const records = files.flatMap((file) => {
    const test = COMPILED_TESTS[path.posix.extname(file)];
    if (test) {
      const holdsTests = /_test\.go$|\.rs$/.test(file) && compiled++ < MOST_BROKEN_COMPILED;
      return holdsTests ? [[file, "added", test(compiled)]] : [];
    }
    const statement = STATEMENTS.find(([language]) => language.test(file))?.[1];
    return [[file, statement ? place : "whole", statement ?? NOT_A_PROGRAM]];
  });
  const input = records.slice(0, MOST_BROKEN).flatMap((fields) => fields.map((field) => `${field}\0`));
  return (await control.run(BREAK_TESTS, { input: Buffer.from(input.join("")) })).stdout.length > 0;
}
