import { readFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, httpError, say } from "../../src/standin/script.ts";
import { createWorld, gate, KEY, writeFiles } from "../support/world.ts";

const threeTurns = { work: [bash("echo 1"), bash("echo 2"), say("Finished.")] };

test("a task's budget pauses it before the next request, and a higher one lets it go on", async () => {
  const world = await createWorld({ plays: threeTurns });
  const { code, stdout } = await world.pitwall(["run", "work", "--budget", "0.001", "--json"]);
  expect([code, JSON.parse(stdout).reason]).toEqual([
    3,
    expect.stringMatching(/task's budget is used up.*pitwall budget t1 --usd/),
  ]);
  await world.json("resume", "t1");
  expect([(await world.json("wait", "t1")).state, world.requests().length]).toEqual(["paused", 1]);
  await world.json("resume", "t1", "--budget", "$5");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
});

test("the first run offers a daily budget, which counts all tasks and reaches one that is running", async () => {
  const held = gate(bash("true"));
  const world = await createWorld({ plays: { ...threeTurns, later: [held.step] } });
  writeFiles(world.home, { "agent.config.json": '{\n  // mine\n  "check": null\n}\n' });
  expect((await world.pitwall(["run", "work"])).stderr).toContain("no daily limit");
  expect((await world.pitwall(["run", "later", "--detach"])).stderr).not.toContain("no daily limit");
  await held.reached;
  expect(await world.json("budget", "--turns", "4")).toMatchObject({ budget: { turns: 4 } });
  held.open();
  expect(await world.json("wait", "t2")).toMatchObject({
    state: "paused",
    reason: expect.stringContaining("Today's budget"),
  });
  expect(readFileSync(path.join(world.home, "agent.config.json"), "utf8")).toMatch(/\/\/ mine[^]*"turns": 4/);
  expect((await world.json("budget", "--turns", "none")).budget).toEqual({});
});

test("a repository can lower the person's budget, and not raise it or set prices", async () => {
  const repository = {
    budget: { task: { turns: 9, usd: 1 } },
    model: { prices: { "claude-opus-5-6": { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } } },
  };
  const world = await createWorld({
    config: { budget: { task: { turns: 1, usd: 2 } } },
    files: { "agent.config.json": JSON.stringify(repository) },
    plays: threeTurns,
  });
  expect((await world.json("run", "work")).usage.usd).toBeGreaterThan(0);
  expect(await world.json("budget", "t1")).toMatchObject({
    budget: { turns: 1, usd: 1 },
    spent: { turns: 1 },
  });
});

test("cost agrees with the stand-in's bill", async () => {
  const world = await createWorld({ plays: threeTurns });
  await world.json("run", "work");
  const total = (field) => world.requests().reduce((sum, { usage }) => sum + usage[field], 0);
  const [read, written, input] = [
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "input_tokens",
  ].map(total);
  const cost = await world.json("cost");
  expect(cost).toMatchObject({
    usage: { cacheRead: read, cacheWrite: written, input },
    hitRate: read / (read + written + input),
    misses: [],
  });
  expect(cost.savedUsd).toBeCloseTo((read * 3.8 - written) / 1e6, 8);
  const { tools, system } = world.requests()[0].body;
  // llama.cpp refuses a schema whose pattern is not anchored.
  expect(JSON.stringify(tools)).not.toMatch(/"pattern":"/);
  expect(Buffer.byteLength(JSON.stringify({ tools, system }))).toBeLessThan(12_000);
});

test("the key can come from a command, also after a restart", async () => {
  const world = await createWorld({
    config: { model: { keyCommand: `test "$VAULT" && printf '%s\\nlogin: me\\n' "$VAULT"` } },
    plays: { work: [bash("git reset --hard")] },
  });
  Object.assign(world.env, { ANTHROPIC_API_KEY: "", VAULT: KEY });
  expect(await world.pitwall(["run", "work"], { env: { VAULT: "" } })).toMatchObject({ code: 2 });
  await world.json("run", "work");
  await world.killEngine();
  await world.json("approve", "a1");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
});

test("an unknown model on a server without the optional features gets plain requests, and no price", async () => {
  const world = await createWorld({
    config: { model: { name: "local", effort: "high" } },
    model: { extraModels: ["local"] },
    script: ({ body, turn }) =>
      body.thinking ? httpError(400, "unknown field: thinking") : threeTurns.work[turn],
  });
  expect(await world.json("run", "work")).toMatchObject({ state: "done", usage: { usd: null } });
  expect(world.requests()[0].body.output_config).toEqual({ effort: "high" });
  expect(JSON.stringify(world.requests()[1].body)).not.toMatch(/cache_control|output_config/);
});

test("a silent stream times out, and is asked for again", async () => {
  let asked = 0;
  const world = await createWorld({
    config: { model: { idleSeconds: 2 } },
    script: () => ({ text: "Heard.", ...(asked++ === 0 && { fault: { type: "stall" } }) }),
  });
  expect(await world.json("run", "work")).toMatchObject({ state: "done", result: "Heard." });
  expect((await world.events("t1")).find(({ type }) => type === "model.failed").error).toContain(
    "silent for 2 s",
  );
});

test("a reply that breaks off is still paid for", async () => {
  const world = await createWorld({
    script: () => ({ text: "word ".repeat(2000), fault: { type: "no_message_stop" } }),
  });
  expect(await world.json("run", "work", "--budget", "0.01")).toMatchObject({
    state: "paused",
    reason: expect.stringContaining("budget"),
  });
  expect(world.requests()).toHaveLength(1);
});

test("setting the daily budget leaves a repository's lower one in force", async () => {
  const held = gate(bash("true"));
  const world = await createWorld({
    files: { "agent.config.json": '{"budget": {"day": {"turns": 1}}}' },
    plays: { work: [held.step] },
  });
  await world.start("work");
  await held.reached;
  await world.json("budget", "--usd", "20");
  held.open();
  expect(await world.json("wait", "t1")).toMatchObject({
    state: "paused",
    reason: expect.stringContaining("agent.config.json"),
  });
});
