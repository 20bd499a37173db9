import { setImmediate as breathe } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { IndexHints } from "../../src/engine/runtimes/builtin/index-hints.ts";
import { IndexProcess } from "../../src/engine/services/index/client.ts";
import { indexed } from "./harness.ts";

const NEVER = new Promise(() => undefined);
const HITS = [{ path: "a.py", line: 1, endLine: 1 }];
let commits = 0;

/** The hints of tasks on a new commit of these paths, whose index gives these answers. */
function jobsOn(paths, answers) {
  const task = {
    goal: "Fix it",
    base: { commit: String(commits++) },
    spent: { turns: 0 },
    binding: { model: { maxContextTokens: 200_000, roles: { coder: {} } } },
  };
  const ask = vi.fn(async (topic) => answers[topic]);
  const recentMaps = new Map();
  const services = { indexes: { of: () => ({ ask }) }, secrets: { mask: (text) => text } };
  const store = { folder: "store", listObjects: async () => paths };
  return {
    ask,
    job: () => new IndexHints({ store, project: { root: "root" }, root: task, task }, services, recentMaps),
  };
}

const partsOf = async (job) => JSON.stringify([await job.mapPart(), await job.matchesPart()]);
/** The value of a promise that waits for no timer. */
const atOnce = (promise) => Promise.race([promise, breathe("still waiting")]);

test("a start does not wait for a commit that is being indexed", async () => {
  const { job } = jobsOn(["a.py"], { isNear: false, map: NEVER, matches: NEVER });
  expect(await atOnce(partsOf(job()))).toBe("[[],[]]");
});

test("a start takes what was indexed while its sandbox was made, and asks nothing again", async () => {
  const { ask, job } = jobsOn(["a.py"], { isNear: false, map: "the map", matches: HITS });
  const created = job();
  created.prefetch();
  await breathe();
  expect(await atOnce(partsOf(created))).toMatch(/the map.*a\.py:1-1/);
  expect(ask.mock.calls.map(([topic]) => topic)).toEqual(["isNear", "map", "matches"]);
});

test("a start waits for the answers of an index that is current", async () => {
  const late = breathe().then(() => breathe("the map"));
  const { job } = jobsOn(["a.py"], { isNear: true, map: late, matches: HITS });
  expect(await partsOf(job())).toMatch(/the map.*a\.py:1-1/);
});

test("a start waits once for an index that does not answer, and one that starts with it has no map either", async () => {
  const answers = { isNear: NEVER, map: NEVER, matches: NEVER };
  const { job } = jobsOn(["a.py"], answers);
  const first = job();
  expect(await first.mapPart()).toEqual([]);
  expect(await atOnce(first.matchesPart())).toEqual([]);
  Object.assign(answers, { isNear: true, map: "the map" });
  expect(await job().mapPart()).toEqual([]);
});

test("a task starts at once without an index that fails", async () => {
  const { ask, job } = jobsOn(["a.py"], {});
  ask.mockRejectedValue(new Error("The disk is full."));
  expect(await atOnce(partsOf(job()))).toBe("[[],[]]");
});

test("a commit with nothing to parse asks no index", async () => {
  const { ask, job } = jobsOn(["notes.md"], {});
  expect(await partsOf(job())).toBe("[[],[]]");
  expect(ask).not.toHaveBeenCalled();
});

test.each([
  ["ends within a minute of brief questions", [true], false],
  ["stays after any other question", [false, true], true],
])("an index's process %s", async (_, questions, stays) => {
  const { root, file } = indexed({});
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => vi.useRealTimers());
  const index = new IndexProcess(root, file);
  onTestFinished(() => index.stop());
  for (const briefly of questions) await index.ask("status", { model: null }, { briefly });
  vi.advanceTimersByTime(60_000);
  expect(index.isRunning).toBe(stays);
  vi.advanceTimersByTime(15 * 60_000);
  expect(index.isRunning).toBe(false);
});
