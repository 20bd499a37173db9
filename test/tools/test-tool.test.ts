import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { bytesOf } from "../../src/engine/base/fit.ts";
import { counts, readGoEvents, readJunit, readTap } from "../../src/engine/services/test-output/reports.ts";
import { summariseTests } from "../../src/engine/services/test-output/summary.ts";
import { workspace } from "./workspace.ts";

const sample = (name: string) => readFileSync(new URL(`reports/${name}`, import.meta.url), "utf8");
const readGo = (text: string) => readGoEvents(text).outcomes;

const summary = (output: string, room?: number) =>
  summariseTests(
    output.startsWith("<")
      ? { output: "", junit: [output], failed: true }
      : { output, junit: [], failed: true },
    room,
  );
/** The names in each group. */
const groups = (text: string) =>
  text
    .split("\n\n")
    .filter((part) => part.startsWith("FAILED "))
    .map((part) => [
      part.split("\n")[0].slice("FAILED ".length),
      ...(part.split(/^\d+ more failed .*\n {2}/m)[1]?.split("\n  ") ?? []),
    ]);

describe("reports of real runners", () => {
  test.each([
    [
      "node.tap",
      "TAP: 2 passed, 2 failed, 2 skipped",
      /\.mjs > laps > fastest > is lap #3\n[^]*2 !== 3[^]* > prints\n[^]*first/,
    ],
    ["node.xml", "JUnit: 2 passed, 2 failed, 2 skipped", /prints\n[^]*first[^]*is lap #3\n[^]*mjs:7:36/],
    [
      "vitest.tap",
      "TAP: 1 passed, 1 failed, 1 skipped",
      /^FAILED laps.test.js > laps > fastest\n[^]*expected 2 to be 3/,
    ],
    [
      "vitest.xml",
      "JUnit: 1 passed, 1 failed, 1 skipped",
      /^FAILED laps.test.js > laps > fastest\n[^]*js:2:58/,
    ],
    [
      "pytest.xml",
      "JUnit: 1 passed, 2 failed, 1 skipped",
      /^FAILED test_laps.py::test_fastest\n[^]*é & <b>[^]*::test_track\n[^]*no track/,
    ],
    [
      "go.jsonl",
      "go test: 2 passed, 2 failed, 1 skipped",
      /^FAILED race\/broken\n[^]*undefined: missing\n\nFAILED race\/laps -run '\^TestFastest\$\/\^wet\$'\n +laps_test.go:6: got 2, want 3\n/,
    ],
  ])("%s", (name, counted, failed) => {
    const { counts, failures } = summary(sample(name));
    expect(counts).toEqual([counted]);
    expect(failures).toMatch(failed);
    expect(failures).not.toMatch(/node:internal|duration_ms/);
  });

  test("a report with thousands of escaped characters is read", () => {
    const xml = `<testsuite>${'<testcase name="a &gt; b &#233;"/>'.repeat(20_000)}</testsuite>`;
    expect(readJunit(xml)).toHaveLength(20_000);
    expect(readJunit(xml)[0].name).toBe("a > b é");
  });

  test("TAP of several suites is read to its end, with failures that only comments explain", () => {
    const tap = "ok 1 a\n1..1\nBail out!\nok 1 b\nnot ok 2 c\n#   got: 2\n1..2\n";
    expect(counts(readTap(tap))).toBe("2 passed, 1 failed, 0 skipped");
    expect(summary(tap).failures).toBe("FAILED c\n  got: 2\n\nThe rest of the output:\nBail out!");
  });

  test("TAP diagnostics may hold node-tap's own types", () => {
    const tap = "1..1\nnot ok 1 a\n  ---\n  found: !symbol lap\n  ...\n";
    expect(summary(tap).failures).toBe("FAILED a\n  found: Symbol(lap)");
  });

  test("other text is no report", () => {
    expect(readJunit(sample("vitest.xml").slice(0, 400))).toEqual([]);
    expect(readTap("ok  \trace/laps\t0.003s\nok then\n")).toEqual([]);
    expect(readGo('{"level":"info"}\n{broken\n')).toEqual([]);
  });
});

describe("failures by cause", () => {
  const py = (...names: string[]) => names.map((name) => `tests/test_laps.py::${name}`);
  const js = (file: string, suite = "laps > ") =>
    [`${suite}time 0`, `${suite}time 1`, "total"].map((name) => `${file} > ${name}`);
  const go = [
    ["race/broken"],
    ["race/boom -run '^TestBoom$/^x$'"],
    ...[
      "^TestTime$/^lap_0$",
      "^TestTime$/^lap_1$",
      "^TestFastest$",
      String.raw`^TestFastest$/^wet_\(a\+b\)$`,
    ].map((pattern) => [`race/laps -run '${pattern}'`]),
  ];
  const wet = "laps > fastest > is lap #3 (wet)";
  const missing = "Cannot find module './missing.js'";

  test.each([
    [
      "pytest.txt",
      [
        py("TestLaps::test_time[0]", "TestLaps::test_time[1]", "test_total"),
        ["tests/test_broken.py"],
        ...["test_track", "TestLaps::test_fastest[a - b]", "TestLaps::test_fastest[x.y::z]"].map((name) =>
          py(name),
        ),
        ...["test_other_key", "test_chain", "test_true_a", "test_true_b"].map((name) => py(name)),
      ],
      ["E       KeyError: 'base'", "KeyError: 'fuel'", "timing a - b", "9 failed, 1 passed, 2 errors"],
      "pytest 'tests/test_laps.py::TestLaps::test_time[0]'",
    ],
    [
      "unittest.txt",
      [["sub (n=1)", "sub (n=2)", "time_0", "time_1"], ["fastest"]].map((names) =>
        names.map((name) => `ut.test_u.Laps.test_${name}`),
      ),
      ["KeyError: 'base'", "2 != 1"],
      "python -m unittest ut.test_u.Laps.test_sub",
    ],
    ...["go.txt", "go-verbose.txt"].map((name) => [
      name,
      go,
      [
        "undefined: missing",
        "entry in nil map",
        "^TestFastest$'\n  laps_test.go:14: parent fails too",
        "printed",
      ],
      "go test race/boom -run '^TestBoom$/^x$'",
    ]),
    [
      "cargo.txt",
      [
        ["tests::time_1 --lib", "tests::time_2 --lib"],
        ...["panics", "result", "fastest"].map((name) => [`tests::${name} --lib`]),
        ["whole --test whole"],
        ["src/lib.rs - lap_time (line 1)"],
      ],
      ["no base time", "did not panic", "no track"],
      "cargo test tests::time_1 --lib -- --exact",
    ],
    [
      "node.txt",
      [js("test/laps.test.js", ""), ["test/broken.test.js"], ["test/laps.test.js > is lap #3 (wet)"]],
      ["reading 'seconds'", missing],
      "node --test --test-name-pattern='^time 0$' test/laps.test.js",
    ],
    [
      "node-crash.tap",
      [
        js("/workspace/test/laps.test.js"),
        ["/workspace/test/broken.test.js"],
        [`/workspace/test/laps.test.js > ${wet}`],
      ],
      ["reading 'seconds'", missing],
      "node --test --test-name-pattern='^time 0$' /workspace/test/laps.test.js",
    ],
    [
      "vitest.txt",
      [js("laps.test.js"), ["broken.test.js"], [`laps.test.js > ${wet}`]],
      ["reading 'seconds'", missing],
      "npx vitest run laps.test.js -t 'time 0$'",
    ],
    [
      "jest.txt",
      [js("jt/laps.test.js"), [`jt/laps.test.js > ${wet}`], ["jt/broken.test.js"]],
      ["reading 'seconds'", missing],
      "npx jest jt/laps.test.js -t 'time 0$'",
    ],
    [
      "mocha.txt",
      [["total", "laps time 0", "laps time 1"], ["laps fastest is lap #3 (wet)"]],
      ["reading 'seconds'"],
      "npx mocha -g '^total$'",
    ],
    [
      "maven.xml",
      [["time [1]", "time [2]", "total"], ["fastest"]].map((names) =>
        names.map((name) => `race.LapsTest#${name}`),
      ),
      ["no base time", "expected: <3> but was: <2>"],
      "mvn test -Dtest='race.LapsTest#time'",
    ],
  ])("%s", (name, expected, saidOnce, command) => {
    const { failures } = summary(sample(name));
    expect(groups(failures).sort()).toEqual(expected.toSorted());
    for (const words of saidOnce) expect(failures.split(words), words).toHaveLength(2);
    expect(failures.split("\n")).toContain(`To run one alone: ${command}`);
  });

  test("pytest's names need no list at the end, and without headings its output stays as it is", () => {
    const [report, list] = sample("pytest.txt").split(/(?=^=+ short test summary)/m);
    expect(groups(summary(report).failures)).toEqual(groups(summary(report + list).failures));
    expect(summary(list).failures).toBeNull();
  });

  const goRun = (messages: string[], line: (n: number) => number = () => 8) =>
    `${messages.map((message, n) => `--- FAIL: Test${n} (0.00s)\n    a_test.go:${line(n)}: ${message}\n`).join("")}FAIL\tx\t0.1s\n`;

  test("failures that are alike are explained once, and each keeps what is its own", () => {
    const values = summary(
      goRun(["got 500", "got 500", "got 404", "got 3", "got 302", "no base time"]),
    ).failures;
    expect(groups(values)).toEqual([
      ["0$'", "2$'  (got 404)", "3$'", "4$'  (got 302)", "1$'"].map((end) => `x -run '^Test${end}`),
      ["x -run '^Test5$'"],
    ]);
    const places = summary(goRun(Array(70).fill("refused"), (n) => n + 1)).failures;
    expect(places.split("refused")).toHaveLength(2);
    expect(places).toContain("x -run '^Test69$'  (at a_test.go:70)");
  });

  test("in little room, a big group gives way to the other causes, and what is left out is counted", () => {
    const few = summary(goRun([...Array(3000).fill("refused"), "no fuel", "no tyres"]), 1500).failures;
    expect(few).toMatch(/refused\n2999 more failed[^]*and \d+ more\n[^]*no fuel[^]*no tyres/);
    const many = summary(
      goRun(
        Array.from({ length: 500 }, (_, n) => `lost ${n}`),
        (n) => n,
      ),
      1500,
    ).failures;
    expect(groups(many).length + Number(/\[(\d+) more failures/.exec(many)[1])).toBe(500);
    for (const text of [few, many]) expect(bytesOf(text)).toBeLessThanOrEqual(1500);
  });

  test("each runner's failures are named once, whether it prints them or writes a report", () => {
    const names = (output: string, junit: string[]) =>
      groups(summariseTests({ output, junit, failed: true }).failures)
        .flat()
        .sort();
    const [jest, maven] = [sample("jest.txt"), sample("maven.xml")];
    expect(names(jest, [maven])).toEqual([...names(jest, []), ...names("", [maven])].sort());
    expect(names(sample("node.tap"), [sample("node.xml")])).toEqual(names(sample("node.tap"), []));
  });

  test("output that only starts like a runner's is read at once, and kept", () => {
    for (const output of [
      `  1 failing\n\n  1) a\n${`${" ".repeat(40)}x\n`.repeat(9)}`,
      `⎯⎯[1/1]⎯\n${" FAIL  a.ts > b\n".repeat(20_000)}`,
    ])
      expect(summary(output).failures).toBeNull();
    const yaml = "---\nlint: broken\n...\n";
    expect(summary(`1..1\nnot ok 1 a\n# done\n${yaml}`).failures).toContain("lint: broken");
  });

  test("what else a failed run printed is kept, and a run that passed is not read for failures", () => {
    const output = `src/a.js:1 'x' is never used\n${sample("vitest.txt")}Coverage is too low\n`;
    expect(summary(output).failures).toMatch(/never used[^]*Coverage is too low$/);
    expect(summariseTests({ output, junit: [], failed: false }).failures).toBeNull();
  });
});

describe("the test tool", () => {
  test("runs the check in the root, and is judged like a command", async () => {
    const { sh, use, failure, review, context } = await workspace("mkdir src");
    expect(await failure("test", {})).toMatch(/no check/);
    await sh("cat > a.test.mjs", Buffer.from('import { test } from "node:test"; test("adds", () => {});'));
    context.runtime.task.check = `${process.execPath} --test --test-reporter=tap a.test.mjs`;
    await use("bash", { command: "cd src" });
    expect(await use("test", {})).toBe("TAP: 1 passed, 0 failed, 0 skipped\n[exit code 0]");
    expect(await review("test", {}, { deny: ["node *"] })).toMatchObject({ decision: "deny" });
    expect(await review("test", { command: "git push" })).toMatchObject({ decision: "ask" });
  });

  test("reads the reports that this run wrote, and no older one", async () => {
    const { sh, use, failure } = await workspace();
    await sh("cat > old.xml", Buffer.from(sample("vitest.xml")));
    expect(await failure("test", { command: "mkdir out; cp old.xml out/new.xml # done" })).toMatch(
      /^JUnit: 1 passed, 1 failed, 1 skipped\nFAILED [^]*\[exit code 0\]$/,
    );
    expect(await use("test", { command: "echo all fine" })).toBe("all fine\n[exit code 0]");
  });

  test("has pytest name an inherited test by its own file, whatever the project's options", async () => {
    const { failure } = await workspace(String.raw`
      printf '[pytest]\naddopts = -rs\n' > pytest.ini
      printf 'class Base:\n  def test_a(self): assert 0\n' > base.py
      printf 'from base import Base\nclass TestB(Base): pass\n' > test_b.py`);
    for (const command of ["/usr/bin/pytest", "/usr/bin/pytest --tb=no"])
      expect(await failure("test", { command })).toMatch(
        /\nFAILED test_b.py::TestB::test_a\n[^]*AssertionError/,
      );
  });

  test("never reports a pass when the command failed", async () => {
    const { failure } = await workspace();
    expect(await failure("test", { command: "echo 1..2; echo ok 1; echo crash >&2; exit 3" })).toMatch(
      /^The run failed[^]*\ncrash\n[^]*\[exit code 3\]$/,
    );
  });
});
