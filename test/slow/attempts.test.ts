import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import {
  attempt,
  byId,
  CHECK,
  FILES,
  GOAL,
  order,
  race,
  requestsOf,
  RIGHT,
  testsOf,
  write,
  WRONG,
} from "../attempts/support.ts";
import { hostedWorld } from "../hosted/support.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";

const NEGATIVE = { "test/negative.test.js": testsOf([-1, 1], [-7, 7]) };
const right = attempt({ "abs.js": RIGHT, ...NEGATIVE });

async function run(attempts, { flags = ["--check", CHECK], picked = [], ...options } = {}) {
  const world = await createWorld({ files: FILES, script: race(attempts, picked), ...options });
  const task = await world.json("run", GOAL, "--attempts", String(Object.keys(attempts).length), ...flags);
  return { world, task, table: async () => (await world.pitwall(["pick", "t1"])).stdout };
}

const outcomes = ({ against }) =>
  Object.fromEntries(Object.entries(against).map(([id, { outcome }]) => [id, outcome]));

test("tests that enshrine a wrong fix do not count against the right one, nor tests that need their author's names", async () => {
  const { task, table } = await run({
    1: attempt({ "abs.js": WRONG, "test/mine.test.js": testsOf([-1, 1], [-7, -7]) }),
    2: attempt({
      "negate.js": "exports.negate = (n) => -n;\n",
      "abs.js": 'const { negate } = require("./negate.js");\nexports.abs = (n) => (n < 0 ? negate(n) : n);\n',
      "test/negate.test.js": 'require("node:test")("negate", () => require("../negate.js").negate(1));\n',
    }),
    3: right,
  });
  const attempts = byId(task);
  expect(order(task)).toEqual(["3", "2", "1"]);
  expect([attempts[1].tests, attempts[2].tests, attempts[3].tests]).toEqual(["fail", "missing", "fail"]);
  expect(outcomes(attempts[3])).toEqual({ 1: "breaks", 2: "unfit" });
  expect(outcomes(attempts[1])).toEqual({ 2: "unfit", 3: "fails" });
  expect(await table()).toContain("Attempt 2's tests need names that this one lacks");
});

test("of two attempts whose tests contradict each other, neither is called the better", async () => {
  const { task, table } = await run({
    1: attempt({
      "abs.js": "exports.abs = (n) => (n < 0 ? 0 : n);\n",
      "test/mine.test.js": testsOf([-7, 0]),
    }),
    2: right,
  });
  expect(task.attempts.map(outcomes)).toEqual([{ 2: "disputed" }, { 1: "disputed" }]);
  expect(await table()).toMatch(
    /Nothing separates attempts 1 and 2 but size and cost.*contradict each other/s,
  );
});

test("with no check the tests are run by themselves, a flaky one judges nobody, and no change comes last", async () => {
  const flaky =
    'const fs = require("fs"), ran = fs.existsSync("ran");\nfs.writeFileSync("ran", "");\nprocess.exit(ran ? 1 : 0);\n';
  const { task, table } = await run(
    {
      1: [say("Nothing to do.")],
      2: attempt({ "abs.js": WRONG, "test/flaky.test.js": flaky }),
      3: right,
    },
    { flags: ["--no-check"] },
  );
  expect(task.attempts).toMatchObject([
    { id: "3", verified: false, tests: "fail", against: {} },
    { id: "2", tests: "flaky", against: { 3: { outcome: "fails" } } },
    { id: "1", tests: "none", size: { files: 0 } },
  ]);
  expect(task.attempts[0].against).toEqual({});
  expect(await table()).toContain("No attempt is verified.");
});

test("a kill while the attempts are compared repeats no run that had ended, and asks no model", async () => {
  const slow = `${testsOf([-7, 7])}test("slow", () => new Promise((resolve) => setTimeout(resolve, 1000)));\n`;
  const script = race({
    1: attempt({ "abs.js": WRONG }),
    2: attempt({ "abs.js": RIGHT, "test/slow.test.js": slow }),
  });
  // A check that runs no new test.
  const world = await createWorld({ files: FILES, script });
  await world.start(GOAL, "--attempts", "2", "--check", "node test/abs.test.js");
  const trials = async () =>
    (await world.events("t1")).filter(({ type }) => type === "tests.tried").map(({ key }) => key);
  await eventually(async () => expect(await trials()).not.toEqual([]));
  await world.killEngine();
  expect(await world.json("status", "t1")).toMatchObject({ state: "paused" });
  const [before, asked] = [await trials(), world.model.requests.length];

  await world.json("resume", "t1");
  const task = await world.json("wait", "t1");
  expect([order(task), outcomes(byId(task)[1])]).toEqual([["2", "1"], { 2: "fails" }]);
  const after = await trials();
  expect([after.slice(0, before.length), new Set(after).size, world.model.requests.length]).toEqual([
    before,
    after.length,
    asked,
  ]);
});

test("a message reaches all or one, each keeps its agent, and one that would ask about its check fails", async () => {
  const steering = attempt({ "check.sh": "true\n" });
  const world = await createWorld({
    files: { ...FILES, "check.sh": "node --test && grep -q -- -n abs.js\n" },
    script: race({
      1: [...right, say("Heard."), say("Heard again.")],
      2: [...steering, write({ "abs.js": RIGHT }), bash("git checkout check.sh"), say("Mended.")],
    }),
  });
  writeFiles(world.home, { "agents/quick.md": "Be quick.\n" });
  const first = await world.json(
    "run",
    GOAL,
    "--agent",
    "default",
    "--agent",
    "quick",
    "--check",
    "sh check.sh",
  );
  expect(first.attempts).toMatchObject([
    { id: "1", agent: "default", verified: true },
    { id: "2", agent: "quick", state: "failed", reason: expect.stringContaining("t1/2 does not ask") },
  ]);
  expect(await world.json("approvals")).toEqual([]);

  await world.json("say", "t1/1", "Only for you");
  expect(byId(await world.json("wait", "t1"))[2].state).toBe("failed");
  await world.json("say", "t1", "Leave the check alone");
  const last = byId(await world.json("wait", "t1"));
  expect([last[1], last[2]]).toMatchObject([
    { agent: "default", verified: true },
    { agent: "quick", verified: true, tests: "none" },
  ]);
  const heard = (id) => JSON.stringify(requestsOf(world, id).at(-1).body.messages);
  expect(heard("1")).toMatch(/Only for you.*Leave the check alone/);
  expect(heard("2")).toContain("Leave the check alone");
  expect(heard("2")).not.toContain("Only for you");
  const isQuick = (id) => JSON.stringify(requestsOf(world, id).at(-1).body.system).includes("Be quick.");
  expect([isQuick("1"), isQuick("2")]).toEqual([false, true]);

  await world.json("pick", "t1", "default");
  expect((await world.pitwall(["status", "t1"])).stdout).toMatch(
    /told +Only for you\n +Leave the check alone\n +cost/,
  );
});

test("a hosted agent races the built-in one, and goes on with the task once it is picked", async () => {
  const attempts = race({ 1: attempt({ "abs.js": WRONG }), 2: right });
  const world = await hostedWorld({
    files: FILES,
    script: (request) => (request.headers["x-pitwall-subtask"] ? attempts(request) : say("Nothing to add.")),
  });
  const flags = ["--agent", "default", "--agent", "scripted", "--check", CHECK, "--approvals", "auto"];
  const { attempts: ranked } = await world.json("run", GOAL, ...flags);
  expect(ranked).toMatchObject([{ id: "2", agent: "scripted", tests: "fail" }, { agent: "default" }]);
  expect(ranked[0].usd).toBeGreaterThan(0);
  await world.json("pick", "t1", "scripted");
  await world.json("say", "t1", "Look again");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true, agent: "scripted" });
  expect(world.sent()).toMatch(/negative\.test\.js.*Look again/);
  await world.json("land", "t1");
  expect(await world.json("why", "abs.js:2")).toMatchObject({
    task: "t1/2",
    agent: "scripted",
    turn: { number: 1 },
  });
});

test("one budget pauses all attempts, and a cancel keeps them to pick from", async () => {
  const busy = [write({ "abs.js": RIGHT }), bash("true"), bash("ls"), say("Done.")];
  const { world, task } = await run(
    { 1: busy, 2: busy },
    { flags: ["--check", CHECK, "--budget", "0.000001"] },
  );
  expect([task.state, task.reason, task.attempts.map(({ state }) => state)]).toEqual([
    "paused",
    expect.stringContaining("pitwall budget t1 --usd"),
    ["paused", "paused"],
  ]);
  await world.json("cancel", "t1");
  const wrote = (await world.json("diff", "t1/1")).files.length > 0 ? "1" : "2";
  expect(await world.json("pick", "t1", wrote)).toMatchObject({ state: "waiting", verified: false });
  await world.json("budget", "t1", "--usd", "5");
  await world.json("resume", "t1");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  expect((await world.json("diff", "t1")).files).toEqual(["abs.js"]);
});

test("a picked task is synced and dropped from, another pick keeps its later work, and archiving frees the attempts", async () => {
  const { world } = await run(
    { 1: attempt({ "abs.js": WRONG }), 2: attempt({ "abs.js": RIGHT, "stray.txt": "x\n", ...NEGATIVE }) },
    { picked: [null, null, write({ "later.txt": "later\n" }), say("Added it.")] },
  );
  await world.json("pick", "t1", "1");
  await world.json("say", "t1", "Add a file");
  await world.json("wait", "t1");
  expect((await world.pitwall(["pick", "t1", "2"])).stderr).toContain("is kept as t2");
  expect((await world.json("diff", "t2")).files).toEqual(["abs.js", "later.txt"]);

  await world.json("drop", "t1", "stray.txt");
  world.commit({ "README.md": "Moved on.\n" });
  expect(await world.json("sync", "t1")).toMatchObject({ state: "done", verified: true });
  expect((await world.json("diff", "t1")).files).toEqual(["abs.js", "test/negative.test.js"]);
  expect(await world.json("diff", "t1", "--prove")).toMatchObject({ verdict: "fail", command: CHECK });
  expect((await world.pitwall(["export", "t1", "--json"], { cwd: world.repo })).code).toBe(0);

  await world.json("archive", "t1");
  expect((await world.json("diff", "t1/1")).files).toEqual(["abs.js"]);
  for (const id of ["t1/1", "t1/2"]) expect((await world.events(id)).at(-1).type).toBe("workspace.removed");
});

test("a pick brings along what the person accepted, noted and commented, and is checked again when the check has changed", async () => {
  const { world, task } = await run({
    1: attempt({ "abs.js": WRONG, "test/abs_test.lua": "assert(false)\n" }),
    2: attempt({ "abs.js": "exports.abs = (n) => -n;\n", "test/abs.test.js": testsOf([2, -2]) }),
  });
  // No command runs the first one's test, so it is not said to pass.
  expect([byId(task)[1].tests, byId(task)[2].verified]).toEqual(["unknown", false]);
  await world.json("approve", "t1/2");
  await world.json("say", "t1/2", "--on", "abs.js:1", "Is this right?");
  await world.json("memory", "add", "--task", "t1", "Mind the zero");
  for (const refused of [
    ["run", "--fork", "t1/2", "Go on"],
    ["run", "--from", "t1", "Go on"],
    ["diff", "t1", "--prove"],
  ])
    expect((await world.pitwall(refused)).stderr).toMatch(/Pick one|until you pick/);
  expect(await world.json("pick", "t1", "2")).toMatchObject({ state: "done", verified: true });
  expect((await world.pitwall(["diff", "t1", "--comments"])).stdout).toContain("Is this right?");
  expect((await world.pitwall(["memory", "list", "t1"])).stdout).toContain("Mind the zero");
  expect(JSON.stringify(await world.json("agents", "compare", "default", "default"))).toContain('"tasks":2');

  const stricter = `${CHECK} && grep -q -- -n abs.js`;
  await world.json("resume", "t1", "--check", stricter);
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  expect((await world.pitwall(["pick", "t1", "1"])).stderr).toContain("It is checked again");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "failed", verified: false, check: stricter });
});

test("the first verified attempt stops the rest after a pause too, and a new check reaches those that were stopped", async () => {
  const slow = gate(say("Too late."));
  const { world, task } = await run(
    { 1: right, 2: [bash("true"), slow.step] },
    { flags: ["--check", CHECK, "--first-verified", "--budget", "0.000001"] },
  );
  expect(task.state).toBe("paused");
  await world.json("budget", "t1", "--usd", "5");
  await world.json("resume", "t1");
  expect((await world.json("wait", "t1")).attempts).toMatchObject([
    { id: "1", verified: true },
    { id: "2", state: "cancelled" },
  ]);
  await world.json("resume", "t1", "--check", "true");
  expect(await world.json("status", "t1/2")).toMatchObject({ state: "cancelled", check: "true" });
});

test("a race overlaps with other tasks, and a landing that it builds on is not taken back", async () => {
  const world = await createWorld({
    files: FILES,
    script: race({ 1: right, 2: [say("Nothing to do.")] }, [bash("echo // >> abs.js"), say("Done.")]),
  });
  await world.json("run", "Mend abs", "--no-check");
  await world.json("land", "t1");
  await world.json("run", GOAL, "--attempts", "2", "--check", CHECK);
  expect((await world.pitwall(["land", "--undo"])).stderr).toContain("t2 builds on it");
  await world.json("run", "Mend abs again", "--no-check");
  expect((await world.json("status", "t2")).overlaps).toMatchObject([{ task: "t3", files: ["abs.js"] }]);
});
