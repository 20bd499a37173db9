import { describe, expect, test } from "vitest";
import { plainChecks } from "../../src/engine/features/evals/environment.ts";
import { definedNames, saysAnything, withoutFix } from "../../src/engine/features/evals/goal.ts";
import { parseCases } from "../../src/protocol/eval-cases.ts";
import { evalReport, pairedDifference } from "../../src/protocol/eval-report.ts";
import { ownProjects } from "../../src/protocol/evals.ts";
import { evalReportLines } from "../../src/protocol/present/evals.ts";

describe("the paired difference", () => {
  test("needs six cases that differ one way before it tells", () => {
    expect(pairedDifference(5, 0, 5)).toMatchObject({
      difference: 1,
      p: expect.closeTo(0.0625),
      better: null,
    });
    expect(pairedDifference(6, 0, 6)).toMatchObject({ p: expect.closeTo(0.03125), better: "b" });
    expect(pairedDifference(40, 12, 2)).toMatchObject({
      difference: -0.25,
      p: expect.closeTo(0.0129, 4),
      better: "a",
    });
    expect(pairedDifference(3000, 700, 700)).toMatchObject({ p: 1, better: null });
    // Agreement on few cases is no proof of likeness.
    expect(pairedDifference(3, 0, 0).interval[1]).toBeGreaterThan(0.5);
  });

  // Worked out by maximising the likelihood numerically, and from binomial coefficients.
  test.each([
    [1, 0, 1, -0.5869, 1, 1],
    [10, 10, 0, -1, -0.4449, 0.002],
    [21, 1, 7, 0.026, 0.5172, 0.0703],
    [44, 1, 0, -0.1181, 0.0594, 1],
    [500, 40, 65, 0.01, 0.0907, 0.0187],
  ])("of %i cases, %i only for A and %i only for B", (pairs, onlyA, onlyB, ...expected) => {
    const { interval, p } = pairedDifference(pairs, onlyA, onlyB);
    expect([...interval, p]).toEqual(expected.map((value) => expect.closeTo(value, 3)));
  });

  test.each([5, 10, 20])("has an interval that holds the true difference, on %i cases", (pairs) => {
    const factorial = (n) => (n < 2 ? 1 : n * factorial(n - 1));
    const chances = [0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5];
    const coverages = chances.flatMap((ofA) =>
      chances.map((ofB) => {
        let covered = 0;
        for (let a = 0; a <= pairs; a++)
          for (let b = 0; a + b <= pairs; b++) {
            const [low, high] = pairedDifference(pairs, a, b).interval;
            const ways = factorial(pairs) / factorial(a) / factorial(b) / factorial(pairs - a - b);
            if (low <= ofB - ofA && ofB - ofA <= high)
              covered += ways * ofA ** a * ofB ** b * (1 - ofA - ofB) ** (pairs - a - b);
          }
        return covered;
      }),
    );
    expect(Math.min(...coverages)).toBeGreaterThan(0.9);
    expect(coverages.reduce((sum, each) => sum + each) / coverages.length).toBeGreaterThan(0.95);
  });
});

test("the report counts what was not graded apart, and pairs only the rest", () => {
  const outcomes = [
    ["solved", "failed", "failed", "broken", "solved"],
    ["solved", "solved", "solved", "broken", "unfinished"],
  ];
  const reasons = {
    broken: "The set-up fails on the case's base.",
    unfinished: "Today's budget is used up.",
  };
  const results = outcomes.flatMap((own, agent) =>
    own.map((outcome, at) => ({
      ...{ case: `c${at}`, agent, outcome, reason: reasons[outcome] ?? null, task: null, work: null },
      ...{ version: "ab"[agent].repeat(64), usd: 0.25, turns: 4, seconds: 20 + 30 * agent },
    })),
  );
  const agents = [false, true].map((proposed) => ({ agent: "default", model: "a-model", proposed }));
  const cases = ["c0", "c1", "c2", "c3", "c4", "c5"];
  const report = evalReport({ alias: "r1", file: "cases.jsonl", cases, agents, results, usd: 20 });
  expect(evalReportLines(report).join("\n")).toMatchInlineSnapshot(`
    "r1: 6 cases of cases.jsonl

    agent               version     model    solved  broken  unfinished  cost   turns  time
    default             aaaaaaaaaa  a-model  2 of 4  1       1           $1.25  20     100 s
    default (proposed)  bbbbbbbbbb  a-model  3 of 3  1       2           $1.25  20     4 min

    default (proposed) against default: +67 points (95% interval -27 to +94), on 3 cases.
    Only default (proposed) solved 2, and only default 0. There are too few cases to tell which is better.

    Counted for no agent and against none:
      c3: broken. The set-up fails on the case's base.
      c4: unfinished. Today's budget is used up."
  `);
});

test("each malformed case is named by its line", () => {
  const good = { goal: "Mend it", commit: "abcdef1" };
  const instance = {
    instance_id: "a__b-1",
    repo: "a/b",
    base_commit: "abcdef1",
    problem_statement: "It is slow",
  };
  const lines = [good, "", "{", [], { goal: 1 }, { ...good, chek: "x" }, good, { ...instance, repo: "a/.." }];
  const text = lines.map((line) => (typeof line === "string" ? line : JSON.stringify(line))).join("\r\n");
  expect(() => parseCases("cases.jsonl", text)).toThrowErrorMatchingInlineSnapshot(`
    [Error: cases.jsonl, line 3: it is not JSON, and a case is one JSON object on one line.
    cases.jsonl, line 4: it is not a JSON object.
    cases.jsonl, line 5: goal must be a string; commit is missing.
    cases.jsonl, line 6: a case has no field chek, only id, goal, commit, base, setup, check, tests.
    cases.jsonl, line 7: line 1 has the id abcdef1 too.
    cases.jsonl, line 8: repo must be OWNER/NAME on GitHub.
    Mend or delete what is named. Nothing was started.]
  `);
  expect(parseCases("swe.jsonl", `\n${JSON.stringify({ ...instance, hints_text: "Cache it" })}`)).toEqual([
    { line: 2, id: "a__b-1", case: instance },
  ]);
});

test.each([
  ["Fix #387: Handle obj=None", "Fix: Handle obj=None"],
  ["Keep the keyword (fixes #845).", "Keep the keyword"],
  ["Allow hex\n\nSee https://github.com/a/b/pull/7\nCo-authored-by: A <a@example.com>", "Allow hex"],
  [
    "Allow hex\n\nIt is refused. Fix this by passing\nbase zero. Octal stays.",
    "Allow hex\n\nIt is refused. Octal stays.",
  ],
  ["Mend what 3f2a9c1 broke", "Mend what an earlier commit broke"],
  ["Allow hex\n\n    n, err := strconv.ParseUint(text, 0, 64)\n\nis right.", "Allow hex\n\nis right."],
  ["Use `ParseUint(text, 0, 64)` in `UintSlice`", "Use […] in `UintSlice`"],
  ['`parse("0x1f")` fails for http://example.com/#1', '`parse("0x1f")` fails for http://example.com/#1'],
  ["Drop the colour #123456 on 20240101", "Drop the colour #123456 on 20240101"],
])("a goal keeps the problem and loses the fix: %j", (message, goal) => {
  expect(withoutFix(message, ["n, err := strconv.ParseUint(text, 0, 64)", "// Allow hex"])).toBe(goal);
});

test.each([
  [["README.md", "latest.js", "contest.sh"], []],
  [
    ["scripts/test", "check.mjs"],
    ["./scripts/test", "node check.mjs"],
  ],
  [["src/sum.test.js"], ["node --test"]],
  [["tests/test_sum.py"], ["python3 -m pytest", "python3 -m unittest discover -s tests"]],
  [["test/run.sh"], ["bash test/run.sh", '(for file in test/*.sh; do bash "$file" || exit 1; done)']],
])("the checks to try for %j", (files, checks) => expect(plainChecks(files)).toEqual(checks));

test("a clone for SWE-bench is none of the person's projects", () => {
  const projects = Object.fromEntries(["own", "moved", "clone", "new"].map((id) => [id, { id, root: id }]));
  const tasks = ["own", "moved", "clone"].map((project) => ({ project, eval: { run: "r" } }));
  const state = { projects, tasks: [...tasks, { project: "moved" }], evals: { r: { root: "own" } } };
  expect(ownProjects(state).map(({ id }) => id)).toEqual(["own", "moved", "new"]);
});

test("a message of filler makes no goal", () => {
  expect(["wip", "Fix bug", "Merge commit from fork", "Release v7.0.3."].filter(saysAnything)).toEqual([]);
  expect(["Fix add", "修复解析"].every(saysAnything)).toBe(true);
});

test("a goal names what the fix defines, and not what it only uses", () => {
  const lines = [
    "def cached(cache, condition=None):",
    "import warnings",
    'warnings.warn("let nothing", DeprecationWarning, stacklevel=2)',
    "wrapper.cache_info = cache_info",
    "func (f *FlagSet) CopyTo(set *goflag.FlagSet) {",
    "PassToArgs",
    "public static int parseHex(String text) {",
    "// const unused = 1",
  ];
  const names = ["cached", "condition", "cache_info", "CopyTo", "PassToArgs", "parseHex"];
  expect(definedNames(lines)).toEqual(new Set(names));
});
