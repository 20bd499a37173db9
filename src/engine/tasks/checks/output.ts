import { shorten } from "../../../protocol/text.ts";
import { type CommandOutcome, describeResult } from "../../workspace/shell-commands.ts";

// What a check's output says, whichever runner printed it.

const FAILURE = /\b(fail(ed|ure|ing|s)?|error|panic(ked)?|not ok)\b|[✗✖×●]/i;
const MOST_SHOWN = 40;
/** A line that names a failed test, in the usual runners' words. */
const FAILED_TEST = /^\s*(FAIL(ED)?\b.|ERROR\b|--- FAIL|not ok |[✗✖×●] |\d+\) |test .* FAILED$)/;

const MOST_KEPT = 10_000;
/** An address, or a hash as in `1.2.dev3+g3cf1b9b.d20240101`, which may by chance be all digits or all letters. */
const HASH = /0x[\da-f]+|(?<![\da-z])g?[\da-f]{7,}(?![\da-z])/gi;

/** How runners list the tests that failed. The group is a test's id, without its time or its message. */
const LISTED_FAILURES = [
  // pytest; unittest
  /^(?:FAILED|ERROR) (\S+?\.\w+(?:::[^\s[]+(?:\[.*?\](?= - |$))?)?)(?: - .*)?$/gm,
  /^(?:FAIL|ERROR): (\w+ \([\w.]+\).*)$/gm,
  // Go, and its packages that do not build; Cargo
  /^[ \t]*--- FAIL: (\S+)/gm,
  /^FAIL\s+(\S+ \[(?:build|setup) failed\])/gm,
  /^test (.+?)(?: \(line \d+\))? \.\.\. FAILED$/gm,
  // Jest, but for its headings; Vitest; node --test and AVA; Mocha
  /^ {2}● (?!Console$|Test suite failed to run$)(.+)$/gm,
  /^FAIL (.+?)(?: \([\d.]+ m?s\))?\n {2}● Test suite failed to run$/gm,
  /^ FAIL {2}(.+)$/gm,
  /^[ \t]*✖ (.+) \([\d.]+ms\)$/gm,
  /^ {2}✘ \[fail\]: (.+?)(?: Error thrown.*| Rejected promise.*)?$/gm,
  /^ {2}\d+\) ((?:.+\n {5,}(?! )){0,8}?.+):$/gm,
  // CTest
  /^[ \t]+\d+ - (.+) \((?:Failed|Timeout|SEGFAULT|Not Run|ILLEGAL|Subprocess aborted|Child aborted)\)/gm,
];

/** pytest lists no failures before 5.4, or with another `-r`, but it heads each one's report. */
const PYTEST_HEADING = /^_+ ([^\s_].*?) _+$/gm;

/** The ways in which runners sum up. Each group holds a number. */
const SUMMARIES: Record<keyof TestCounts, RegExp> = {
  passed: /\b(\d+) (?:tests? )?pass(?:ed|ing)\b|^[#ℹ] pass (\d+)$/gm,
  failed: /\b(\d+) (?:tests? )?fail(?:ed|ing)\b(?! out of)|^[#ℹ] fail (\d+)$/gm,
  skipped: /\b(\d+) (?:skipped|pending|ignored|deselected|xfailed|todo)\b|^[#ℹ] (?:skipped|todo) (\d+)$/gm,
};
/** unittest, Surefire and CTest give a total, and then what did not pass. */
const TOTALS = [
  /^Ran (?<total>\d+) tests? in .*\s+(?:OK|FAILED)(?<rest>.*)/gm,
  /Tests run: (?<total>\d+)(?<rest>, Failures: \d+, Errors: \d+, Skipped: \d+)$/gm,
  /tests passed, (?<rest>\d+ tests failed) out of (?<total>\d+)/gm,
];

export interface TestCounts {
  passed: number;
  failed: number;
  skipped: number;
}

/** All zero for a runner that gives no counts. They are only for comparing two runs of one check. */
export function countTests(output: string): TestCounts {
  const sum = (text: string, pattern: RegExp): number =>
    [...text.matchAll(pattern)].reduce((total, [, a, b]) => total + Number(a ?? b), 0);
  // A failed assertion may quote a summary, and a test's name may look like one.
  const summaries = output.replace(/^(E |>|.*(assert|Error|["'`✔✓])|[ \t]*(not ok|ok|# Subtest:) ).*/gm, "");
  const counts = {
    passed: sum(summaries, SUMMARIES.passed),
    failed: sum(summaries, SUMMARIES.failed),
    skipped: sum(summaries, SUMMARIES.skipped),
  };
  for (const { groups = {} } of TOTALS.flatMap((pattern) => [...output.matchAll(pattern)])) {
    const { total, rest = "" } = groups;
    const others = sum(rest, /(\d+)/g);
    const skipped = sum(rest, /(?:skipped|expected failures)\W+(\d+)/gi);
    counts.passed += Math.max(0, Number(total) - others);
    counts.failed += others - skipped;
    counts.skipped += skipped;
  }
  return counts;
}

/** A few lines that say what failed: the tests by name, or else any failure, or else the end. */
export function failureLines(report: string, most: number): string[] {
  const lines = report
    .split("\n")
    .slice(1)
    .filter((line) => line.trim() !== "");
  const [found = lines.slice(-most)] = [FAILED_TEST, FAILURE]
    .map((pattern) => lines.filter((line) => pattern.test(line)))
    .filter((matches) => matches.length > 0);
  return [...new Set(found.map((line) => shorten(line.trim(), 200)))].slice(0, most);
}

/** What a failed run is compared by. */
export interface Failures {
  /** The ids of the tests that failed. Empty where no report names any. */
  tests: string[];
  /** The lines that speak of a failure. */
  lines: string[];
}

export const NO_FAILURES: Failures = { tests: [], lines: [] };

/** `junit` are the reports that the run wrote. */
export async function readFailures(output: string, junit: string[]): Promise<Failures> {
  // Loaded on first use, with its parsers.
  const { readGoEvents, readJunit, readTap } = await import("../../services/test-output/reports.ts");
  const reported = [...junit.flatMap(readJunit), ...readTap(output), ...readGoEvents(output).outcomes]
    .filter(({ status }) => status === "failed")
    .map(({ name }) => name);
  const listed = LISTED_FAILURES.flatMap((pattern) =>
    Array.from(output.matchAll(pattern), ([, id = ""]) => id.replace(/\s+/g, " ").trim()),
  );
  if (listed.length + reported.length === 0 && /^=+ (FAILURES|ERRORS) =+$/m.test(output))
    listed.push(...Array.from(output.matchAll(PYTEST_HEADING), ([, id = ""]) => id));
  const kept = (lines: string[]): string[] => lines.slice(0, MOST_KEPT).map((line) => shorten(line, 300));
  return {
    tests: kept([...new Set([...listed, ...reported])]),
    lines: kept(output.split("\n").filter((line) => FAILURE.test(line))),
  };
}

/** A failed run in the form that the `test` tool gives. Undefined where no failed test is known. */
export async function summariseFailures(
  { command, output, exitCode }: CommandOutcome,
  junit: string[],
): Promise<string | undefined> {
  const { summariseTests } = await import("../../services/test-output/summary.ts");
  const { counts, failures } = summariseTests({ output, junit, failed: true });
  if (failures === null) return undefined;
  return `$ ${command}\n${describeResult({ output: [...counts, failures].join("\n"), exitCode, ending: "exited" })}`;
}

/** The tests of a second run that also failed in the first. */
export function repeatedFailures(first: string[], second: Failures): Failures {
  const known = new Set(first.map(shapeOfId));
  const tests = second.tests.filter((test) => known.has(shapeOfId(test)));
  return tests.length > 0 ? { ...second, tests } : NO_FAILURES;
}

/** A test's id may hold an address or a hash. */
function shapeOfId(id: string): string {
  return id.replace(HASH, "0").trim().replace(/\s+/g, " ");
}

/** What fails `after` and did not `before`: by test where both name theirs, and else by line. */
export function newFailures(before: Failures, after: Failures): string[] {
  const byTest = after.tests.length > 0 && (before.tests.length > 0 || before.lines.length === 0);
  // A line also holds times and line numbers, which shift.
  const shape = (text: string): string =>
    byTest ? shapeOfId(text) : shapeOfId(text).replace(/\b\d[\d.]*/g, "0");
  const [old, current] = byTest ? [before.tests, after.tests] : [before.lines, after.lines];
  const known = new Map<string, number>();
  for (const text of old) known.set(shape(text), (known.get(shape(text)) ?? 0) + 1);
  const isNew = (text: string): boolean => {
    const left = known.get(shape(text)) ?? 0;
    known.set(shape(text), left - 1);
    return left <= 0;
  };
  return current.filter(isNew).slice(0, MOST_SHOWN);
}
