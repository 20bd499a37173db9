import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import {
  counts,
  failures,
  readGoEvents,
  readJunit,
  readTap,
} from "../../src/engine/services/test-reports.ts";
import { workspace } from "./workspace.ts";

const sample = (name: string) => readFileSync(new URL(`reports/${name}`, import.meta.url), "utf8");
const readGo = (text: string) => readGoEvents(text).outcomes;

describe("reports of real runners", () => {
  test.each([
    [
      "node.tap",
      readTap,
      "2 passed, 2 failed, 2 skipped",
      [/^FAILED laps > fastest > is lap #3\n[^]*2 !== 3/, /^FAILED prints\n[^]*first/],
    ],
    [
      "node.xml",
      readJunit,
      "2 passed, 2 failed, 2 skipped",
      [/prints\n[^]*first/, /is lap #3\n[^]*mjs:7:36/],
    ],
    [
      "vitest.tap",
      readTap,
      "1 passed, 1 failed, 1 skipped",
      [/^FAILED laps.test.js > laps > fastest\n[^]*expected 2 to be 3/],
    ],
    [
      "vitest.xml",
      readJunit,
      "1 passed, 1 failed, 1 skipped",
      [/^FAILED laps.test.js > laps > fastest\n[^]*js:2:58/],
    ],
    [
      "pytest.xml",
      readJunit,
      "1 passed, 2 failed, 1 skipped",
      [/test_fastest\n[^]*é & <b>/, /test_track\n[^]*no track/],
    ],
    [
      "go.jsonl",
      readGo,
      "2 passed, 2 failed, 1 skipped",
      [
        /^FAILED race\/broken\n[^]*undefined: missing/,
        /^FAILED race\/laps > TestFastest\/wet\n +laps_test.go:6: got 2, want 3$/,
      ],
    ],
  ])("%s", (name, read, counted, failed) => {
    const outcomes = read(sample(name));
    expect(counts(outcomes)).toBe(counted);
    expect(failures(outcomes)).toEqual(failed.map((pattern) => expect.stringMatching(pattern)));
    expect(failures(outcomes).join()).not.toMatch(/node:internal|duration_ms/);
  });

  test("a report with thousands of escaped characters is read", () => {
    const xml = `<testsuite>${'<testcase name="a &gt; b &#233;"/>'.repeat(20_000)}</testsuite>`;
    expect(readJunit(xml)).toHaveLength(20_000);
    expect(readJunit(xml)[0].name).toBe("a > b é");
  });

  test("TAP of several suites is read to its end, with failures that only comments explain", () => {
    const outcomes = readTap("ok 1 a\n1..1\nBail out!\nok 1 b\nnot ok 2 c\n#   got: 2\n1..2\n");
    expect(counts(outcomes)).toBe("2 passed, 1 failed, 0 skipped");
    expect(failures(outcomes)).toEqual(["FAILED c\n    got: 2"]);
  });

  test("TAP diagnostics may hold node-tap's own types", () => {
    const outcomes = readTap("1..1\nnot ok 1 a\n  ---\n  found: !symbol lap\n  ...\n");
    expect(failures(outcomes)).toEqual(["FAILED a\n  found: Symbol(lap)"]);
  });

  test("other text is no report", () => {
    expect(readJunit(sample("vitest.xml").slice(0, 400))).toEqual([]);
    expect(readTap("ok  \trace/laps\t0.003s\nok then\n")).toEqual([]);
    expect(readGo('{"level":"info"}\n{broken\n')).toEqual([]);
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

  test("never reports a pass when the command failed", async () => {
    const { failure } = await workspace();
    expect(await failure("test", { command: "echo 1..2; echo ok 1; echo crash >&2; exit 3" })).toMatch(
      /^The run failed[^]*\ncrash\n[^]*\[exit code 3\]$/,
    );
  });
});
