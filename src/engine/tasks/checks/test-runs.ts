import { watchJunitFiles } from "../../workspace/junit-files.ts";
import type { CommandOutcome } from "../../workspace/shell-commands.ts";
import type { Job } from "../job.ts";
import { countTests, type Failures, readFailures, type TestCounts } from "./output.ts";
import { type CheckoutOptions, onCleanCheckout } from "./run.ts";

// Runs tests on a clean checkout, for evidence that is no verdict on a task's work.

/** How runners list a test that passed. The group is its id, as `Failures` would have it. */
const LISTED_PASSES = [
  // pytest with -rA, and with -v; unittest with -v
  /^PASSED (\S+?\.\w+::.+)$/gm,
  /^(\S+?\.\w+::.+?) PASSED\b/gm,
  /^(\w+ \([\w.]+\)) \.\.\. ok$/gm,
  // Go with -v; Cargo; node --test
  /^[ \t]*--- PASS: (\S+)/gm,
  /^test (.+?)(?: \(line \d+\))? \.\.\. ok$/gm,
  /^[ \t]*✔ (.+) \([\d.]+ms\)$/gm,
];

/** How languages say that a file, a name or a parameter is not there. */
const MISSING = new RegExp(
  [
    "Cannot find (module|package)|MODULE_NOT_FOUND|Failed to (load url|resolve import)|does not provide an export",
    "Named export .* not found|is not (a function|a constructor|defined)|has no exported member",
    "ModuleNotFoundError|ImportError|NameError|unexpected keyword argument|(?<!'NoneType' object )has no attribute",
    String.raw`\.go:\d+:\d+: |error\[E\d+\]|cannot find symbol|undefined reference|undeclared`,
    "LoadError|uninitialized constant|undefined method|No such file|(command|: not) (not )?found",
  ].join("|"),
);

export interface TestResults extends Pick<CommandOutcome, "outcome" | "report" | "wasCutShort"> {
  /** It got no further than the set-up. */
  failedSetup: boolean;
  /** The ids of the tests that passed. Empty where the runner names none, as most do unless they are verbose. */
  passed: string[];
  failures: Failures;
  counts: TestCounts;
  /** Each failure's name, and whether it failed only for want of a file or a name. Empty where no report is understood. */
  causes: { name: string; isMissing: boolean }[];
  /** Whether its output speaks of a missing file or name anywhere. */
  mentionsMissing: boolean;
}

export interface TestOptions extends CheckoutOptions {
  /** Whether to run the command once more in the same sandbox, as to find a flaky test. */
  again?: (runs: TestResults[]) => boolean;
}

/** Sets up `commit` in a new sandbox, and gives the results of each run of `command` there. The caller holds a slot. */
export async function runTests(
  job: Job,
  commit: string,
  command: string,
  signal: AbortSignal,
  { again, ...options }: TestOptions = {},
): Promise<[TestResults, ...TestResults[]]> {
  let runs: TestResults[] = [];
  const use: Parameters<typeof onCleanCheckout>[3] = async (run, control) => {
    for (runs = []; ;) {
      const junit = await watchJunitFiles(control);
      const ran = await run(command);
      const results = await resultsOf(job, ran, await junit.read(), junit.root);
      runs.push(results);
      // Once tests have run, words about the network are likelier to be theirs.
      const hasRunTests = results.failures.tests.length + results.counts.passed + results.counts.failed > 0;
      if (ran.outcome === "interrupted" || !again?.(runs))
        return { ...ran, outage: hasRunTests ? undefined : ran.outage };
    }
  };
  const last = await onCleanCheckout(job, commit, signal, use, options);
  const [first, ...more] = runs;
  if (first) return [first, ...more];
  return [{ ...(await resultsOf(job, last, [], null)), failedSetup: last.outcome === "failed" }];
}

/** The ids of the tests that passed. `junit` are the reports that the run wrote. */
export async function readPasses(output: string, junit: string[] = []): Promise<string[]> {
  const { readGoEvents, readJunit, readTap } = await import("../../services/test-output/reports.ts");
  const reported = [...junit.flatMap(readJunit), ...readTap(output), ...readGoEvents(output).outcomes];
  const passed = [
    ...reported.flatMap(({ name, status }) => (status === "passed" ? name : [])),
    ...LISTED_PASSES.flatMap((pattern) => Array.from(output.matchAll(pattern), ([, id = ""]) => id)),
  ];
  return [...new Set(passed)];
}

/** Names leave out `root`, the folder of the checkout, which differs from run to run where there is no sandbox. */
async function resultsOf(
  { secrets }: Job,
  ran: CommandOutcome,
  reports: string[],
  root: string | null,
): Promise<TestResults> {
  // Loaded on first use, with its parsers.
  const { readTests } = await import("../../services/test-output/summary.ts");
  const { outcome, report, wasCutShort } = ran;
  const clean = (text: string): string => secrets.mask(root ? text.replaceAll(`${root}/`, "") : text);
  const [output, junit] = [clean(ran.output), reports.map(clean)];
  const failed = outcome === "failed";
  return {
    ...{ outcome, report, wasCutShort, failedSetup: false },
    passed: await readPasses(output, junit),
    failures: await readFailures(failed ? output : "", junit),
    counts: countTests(output),
    causes: readTests({ output, junit, failed }).failures.map(({ name, detail }) => ({
      name,
      isMissing: MISSING.test(detail),
    })),
    mentionsMissing: failed && MISSING.test(output),
  };
}
