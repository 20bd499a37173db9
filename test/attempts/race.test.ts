import { expect, test } from "vitest";
import { call, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate } from "../support/world.ts";
import {
  attempt,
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
} from "./support.ts";

test("the right attempt is ranked above a wrong fix that passes a weak check, also across a kill, and lands as the task", async () => {
  const held = gate(say("abs negates what is below zero."));
  const note = call("notes", { add: [{ kind: "decision", text: "A secret of the first attempt" }] });
  const world = await createWorld({
    files: FILES,
    script: race(
      {
        1: [note, ...attempt({ "abs.js": WRONG, "test/minus.test.js": testsOf([-1, 1]) })],
        2: [write({ "abs.js": RIGHT, "test/negative.test.js": testsOf([-1, 1], [-7, 7]) }), held.step],
      },
      [null, null, write({ "NOTES.md": "abs is never negative.\n" }), say("Wrote it down.")],
    ),
  });
  await world.start(GOAL, "--attempts", "2", "--check", CHECK);
  await held.reached;
  await world.json("wait", "t1/1");
  await world.killEngine();
  held.open();
  await world.json("resume", "t1");

  const waited = await world.pitwall(["wait", "t1", "--json"]);
  const task = JSON.parse(waited.stdout);
  expect([waited.code, task.state, task.waitsFor, task.kind]).toEqual([3, "waiting", "pick", "race"]);
  expect(task.attempts).toMatchObject([
    {
      id: "2",
      agent: "default",
      state: "done",
      verified: true,
      tests: "fail",
      against: { 1: { outcome: "passes" } },
    },
    {
      ...{ id: "1", state: "done", verified: true, tests: "fail" },
      against: { 2: { outcome: "fails", failures: ["test/negative.test.js > abs(-7)"] } },
    },
  ]);
  expect(task.usage.usd).toBeCloseTo(task.attempts[0].usd + task.attempts[1].usd, 8);
  expect((await world.pitwall(["pick", "t1"])).stdout).toContain(
    "Attempt 2 is first: attempt 1 fails the new tests of 2.",
  );
  expect((await world.pitwall(["land", "t1"])).stderr).toContain("t1 has no result until you pick");
  expect(world.git("branch", "--list", "pitwall/*")).toBe("");

  // The same bytes, which only one pays to write. The attempt that had ended is not asked again.
  const [first, second] = ["1", "2"].map((id) => requestsOf(world, id));
  expect(JSON.stringify(first[0].body)).toBe(JSON.stringify(second[0].body));
  expect([first[0], second[0]].filter(({ usage }) => usage.cache_creation_input_tokens > 0)).toHaveLength(1);
  expect(first).toHaveLength(3);
  expect(JSON.stringify(second.at(-1).body)).not.toMatch(/secret of the first|minus\.test/);

  expect(await world.json("pick", "t1", "1")).toMatchObject({ state: "done", verified: true });
  const picked = await world.json("pick", "t1", "2");
  expect(picked).toMatchObject({
    state: "done",
    verified: true,
    kind: "hands-off",
    result: "abs negates what is below zero.",
  });
  expect(world.git("diff", "--name-only", `main..${picked.branch}`)).toBe("abs.js\ntest/negative.test.js");
  expect((await world.pitwall(["say", "t1/1", "Go on"])).stderr).toContain("Speak to t1 instead");

  await world.json("say", "t1", "Write that down");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  const [followUp] = requestsOf(world, undefined);
  expect(JSON.stringify(followUp.body)).toMatch(/abs negates what is below zero.*Write that down/);
  expect(JSON.stringify(followUp.body)).not.toMatch(/secret of the first|minus\.test/);
  expect(followUp.usage.cache_read_input_tokens).toBeGreaterThan(second.at(-1).usage.input_tokens);

  expect((await world.pitwall(["land", "t1"])).code).toBe(0);
  expect([world.read("abs.js"), world.git("ls-files", "test", "NOTES.md")]).toEqual([
    RIGHT,
    "NOTES.md\ntest/abs.test.js\ntest/negative.test.js",
  ]);
  expect(await world.json("why", "abs.js:2")).toMatchObject({
    task: "t1/2",
    goal: GOAL,
    turn: { number: 1 },
    check: { command: CHECK },
  });
  expect(await world.json("why", "NOTES.md:1")).toMatchObject({ task: "t1", check: { command: CHECK } });
  expect((await world.pitwall(["pick", "t1", "1"])).stderr).toContain("has landed, so its pick stands");
});

test("the first verified attempt stops the rest, but not one that changes nothing, and bad input starts no task", async () => {
  const [idle, slow] = [gate(say("It looks fine.")), gate(say("Too late."))];
  const afterIdle = async () => {
    await world.json("wait", "t1/1");
    return write({ "abs.js": RIGHT });
  };
  const world = await createWorld({
    files: FILES,
    config: { agents: { max: 2 } },
    script: race({ 1: [idle.step], 2: [afterIdle, say("Done.")], 3: [slow.step] }),
  });
  const refusals = {
    "--attempts 0": "1 to 8 attempts, not 0",
    "--attempts 500": "1 to 8 attempts, not 500",
    "--attempts 2 --plan": "do not go with --plan",
    "--attempts 2 --pair": "do not go with --pair",
    "--agent codex --agent claude-code --terminal": "do not go with --terminal",
    "--agent default --agent nobody": "nobody",
  };
  for (const [flags, message] of Object.entries(refusals))
    expect(await world.pitwall(["run", GOAL, ...flags.split(" ")])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });

  idle.open();
  const ran = await world.pitwall(["run", GOAL, "--attempts", "3", "--first-verified", "--check", CHECK]);
  expect([ran.code, ran.stderr]).toEqual([
    3,
    expect.stringContaining("Only 2 of the 3 attempts can run at once"),
  ]);
  expect(ran.stdout).toMatch(
    /t1 {2}your pick.*2 +verified +none.*1 +no changes.*3 +cancelled.*attempt 2 was verified first/s,
  );
  expect(order(await world.json("status", "t1"))).toEqual(["2", "1", "3"]);
  await eventually(() => expect(requestsOf(world, "3").length).toBeLessThan(2));
});
