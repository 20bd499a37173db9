import { shorten } from "../../../protocol/text.ts";

// What a check's output says, whichever runner printed it.

const FAILURE = /\b(fail(ed|ure|ing|s)?|error|panic(ked)?|not ok)\b|[✗✖×●]/i;
const MOST_SHOWN = 40;
/** A line that names a failed test, in the usual runners' words. */
const FAILED_TEST = /^\s*(FAIL(ED)?\b.|ERROR\b|--- FAIL|not ok |[✗✖×●] |\d+\) |test .* FAILED$)/;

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
  const summaries = output.replace(/^(E |>|.*(assert|Error|["'`✔✓])|\s*(not ok|ok|# Subtest:) ).*/gm, "");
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

/** The lines of `after` that report a failure and are not in `before`. Numbers are ignored, since times and lines shift. */
export function newFailures(before: string, after: string): string[] {
  const shape = (line: string): string =>
    line
      .trim()
      .replace(/0x[\da-f]+|\b\d[\d.]*/gi, "0")
      .replace(/\s+/g, " ");
  const known = new Map<string, number>();
  for (const line of before.split("\n")) known.set(shape(line), (known.get(shape(line)) ?? 0) + 1);
  const isNew = (line: string): boolean => {
    const left = known.get(shape(line)) ?? 0;
    known.set(shape(line), left - 1);
    return left <= 0;
  };
  return after
    .split("\n")
    .filter((line) => FAILURE.test(line) && isNew(line))
    .slice(0, MOST_SHOWN);
}
