import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { attempts, bash, call, httpError, say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { NEEDS_APPROVAL, purposeOf, refusalsOf, setUp } from "../context/harness.ts";
import { ManualClock } from "../support/manual-clock.ts";

const DOWN = httpError(529);

/** A second service, and a client whose shell has the keys of both. */
async function withSecond(engine, provider, ...turns) {
  const replies = {
    turn: attempts(...turns, say("Finished elsewhere.")),
    summary: () => say("Told elsewhere."),
  };
  const second = await startStandIn({
    provider,
    script: (asked) => replies[purposeOf(asked)](asked),
    now: engine.clock.now,
  });
  onTestFinished(async () => {
    await second.close();
    expect(refusalsOf(second)).toEqual([]);
  });
  const client = await engine.clientWith(second.env);
  const act = (command, params) => client.request(command, params).then(() => engine.wait());
  return { second, client, act };
}

describe("resume with another provider", () => {
  test("carries a paused task on from its snapshot, names the miss, and lasts", async () => {
    const thought = { ...bash("echo made-first > file"), thinking: "Private reasoning." };
    const engine = await setUp({ turns: [thought, httpError(402)] });
    const { second, act } = await withSecond(engine, "openai");
    expect(await engine.run("work")).toMatchObject({ state: "paused", provider: "anthropic" });
    expect(await act("task.resume", { task: "t1", provider: "openai" })).toMatchObject({
      state: "done",
      provider: "openai",
    });

    const sent = JSON.stringify(second.requests[0].body);
    expect(sent).toContain("made-first");
    expect(sent).not.toContain("Private reasoning");
    expect(second.requests[0].body.prompt_cache_key).toBeTruthy();
    expect(await engine.misses()).toMatchObject([{ cause: "model changed" }]);
    // From a shell without that key, too.
    expect(await engine.say("more")).toMatchObject({ state: "done", provider: "openai" });
    expect(engine.model.requests).toHaveLength(2);
  });

  test("reopens a done task, and leaves one that is waiting for a service which is down", async () => {
    const engine = await setUp({ turns: [say("Done."), DOWN] });
    const { act } = await withSecond(engine, "google");
    await engine.run("work");
    await engine.request("task.resume", { task: "t1", model: "claude-sonnet-5-6" });
    await engine.events("task.held", { count: 1 });
    expect(engine.sent("turn").at(-1).body.model).toBe("claude-sonnet-5-6");
    expect(await act("task.resume", { task: "t1", provider: "google" })).toMatchObject({
      result: "Done.\n\nFinished elsewhere.",
    });
  });

  test("takes a plan's subtasks along: one that waits for an approval, and one that has not begun", async () => {
    const subtasks = [
      { id: "first", title: "One", check: "true" },
      { id: "second", title: "Two", check: "true", needs: ["first"] },
    ];
    const engine = await setUp({
      turns: [call("plan", { subtasks }), bash("echo once >> file; git reset --hard")],
    });
    const { second, client } = await withSecond(engine, "openai");
    expect((await engine.run("work", { plan: true, check: null })).reason).toMatch(/plan/i);
    await engine.request("approval.answer", { approval: "a1", answer: "once" });
    await engine.request("task.wait", { task: "t1" });
    expect(await engine.request("approval.list")).toHaveLength(1);
    await client.request("task.resume", { task: "t1", provider: "openai" });
    await engine.approve();
    expect(await engine.wait()).toMatchObject({ state: "done", provider: "openai" });
    expect(engine.model.requests).toHaveLength(2);
    expect(second.requests.map(({ headers }) => headers["x-pitwall-subtask"])).toEqual(["first", "second"]);
    expect((await engine.request("task.diff", { task: "t1" })).patch.match(/^\+once$/gm)).toHaveLength(1);
  });

  test("asks the new address for no summary by the old model", async () => {
    const engine = await setUp({ turns: [say("Done.")] });
    const { second, act } = await withSecond(engine, "anthropic");
    await engine.run("work");
    await act("task.resume", { task: "t1", model: "claude-sonnet-5-6" });
    expect(second.requests.map(({ body }) => body.model)).toEqual(["claude-sonnet-5-6"]);
  });

  test("names another address as the cause of a miss", async () => {
    const engine = await setUp({ turns: [bash("seq 2000"), say("Done.")] });
    const { client } = await withSecond(engine, "anthropic");
    await engine.run("work");
    await client.request("task.say", { task: "t1", text: "more" });
    await engine.wait();
    expect(await engine.misses()).toMatchObject([
      { cause: "model changed", detail: expect.stringContaining("another address") },
    ]);
  });
});

describe("the fallback", () => {
  const options = () => ({
    config: { model: { fallback: { provider: "openai" } } },
    clock: new ManualClock(30_000),
  });

  test("takes over in an outage, outlives a restart, and goes back at the next window", async () => {
    let isDown = true;
    const engine = await setUp({ ...options(), turns: Array(20).fill(() => (isDown ? DOWN : say("Back."))) });
    const { second, act } = await withSecond(engine, "openai", NEEDS_APPROVAL);
    const waiting = await act("task.start", { goal: "work" });
    expect(waiting).toMatchObject({ state: "waiting", provider: "openai", onFallback: true });
    expect(waiting.findings).toEqual([expect.stringMatching(/was down, so the fallback .* took over/)]);

    isDown = false;
    await engine.restart();
    await engine.clientWith(second.env);
    expect(await engine.approve()).toMatchObject({ result: "Finished elsewhere.", onFallback: true });
    await engine.compact();
    expect(await engine.say("more")).toMatchObject({
      result: "Back.",
      provider: "anthropic",
      onFallback: false,
    });
  });

  test("pauses the task when replies break off on both", async () => {
    const broken = Array(4).fill({ ...say("Half of a reply."), fault: { type: "no_message_stop" } });
    const engine = await setUp({ ...options(), turns: broken });
    const { act } = await withSecond(engine, "openai", ...broken);
    expect(await act("task.start", { goal: "work" })).toMatchObject({
      state: "paused",
      reason: expect.stringContaining("both the model and its fallback"),
      onFallback: false,
    });
  });

  test.each([
    ["a blip", [DOWN, DOWN, DOWN], "done"],
    ["a refused key", [httpError(401)], "paused"],
  ])("stays out of %s", async (_case, turns, state) => {
    const engine = await setUp({ ...options(), turns });
    const { second, act } = await withSecond(engine, "openai");
    expect(await act("task.start", { goal: "work" })).toMatchObject({ state, onFallback: false });
    expect(second.requests).toEqual([]);
  });
});

test("a summary on another provider reads the conversation without its reasoning", async () => {
  const config = { model: { headers: { "x-gateway": "ours" }, roles: { summary: { provider: "google" } } } };
  const engine = await setUp({
    config,
    turns: [{ ...bash("echo the-output"), thinking: "Private reasoning." }],
  });
  const { second, act } = await withSecond(engine, "google");
  await act("task.start", { goal: "work" });
  await engine.compact();
  await engine.say("more");
  const [{ body, headers }] = second.requests;
  expect(JSON.stringify(body)).toMatch(/Result: the-output/);
  expect(JSON.stringify(body)).not.toMatch(/Private reasoning|signature/);
  expect(headers["x-gateway"]).toBeUndefined();
  expect(engine.prompt()).toContain("Told elsewhere.");
});

test("a repository's agent gets its provider only once it is trusted", async () => {
  const engine = await setUp({});
  const { client, act } = await withSecond(engine, "openrouter");
  mkdirSync(path.join(engine.repo, ".pitwall/agents"), { recursive: true });
  writeFileSync(path.join(engine.repo, ".pitwall/agents/far.md"), "---\nprovider: openrouter\n---\n");
  expect(await act("task.start", { goal: "work", agent: "far" })).toMatchObject({ provider: "anthropic" });
  await client.request("project.trust", { digest: (await client.request("project.show", {})).config.digest });
  await client.request("task.start", { goal: "work", agent: "far" });
  expect(await engine.wait("t2")).toMatchObject({ provider: "openrouter", state: "done" });
});

test("a header is sent again after a restart, and enters no sandbox or store; another provider's key may", async () => {
  const shell = { GATEWAY_KEY: "what-the-gateway-wants", OPENAI_API_KEY: "the-projects-own-key-1" };
  const config = {
    model: { headers: { "x-gateway": "Bearer ${GATEWAY_KEY}" } },
    sandbox: { env: Object.keys(shell) },
  };
  const look = bash('echo "has:${GATEWAY_KEY:+gateway}:${OPENAI_API_KEY:+openai}"');
  const echo = httpError(400, `No entry with ${shell.GATEWAY_KEY}`);
  const engine = await setUp({ config, turns: [look, NEEDS_APPROVAL, echo] });
  const { notices } = await (await engine.clientWith(shell)).request("task.start", { goal: "work" });
  expect(notices.join()).toContain("sandbox.env names GATEWAY_KEY, which this task's model uses");
  await engine.wait();
  await engine.restart();
  await engine.clientWith(shell);
  expect((await engine.approve()).reason).toContain("No entry with [hidden]");

  const { headers, body } = engine.sent("turn").at(-1);
  expect(headers["x-gateway"]).toBe(`Bearer ${shell.GATEWAY_KEY}`);
  expect(JSON.stringify(body)).toContain("has::openai");
  for (const file of readdirSync(engine.folders.state).filter((name) => name.includes(".db")))
    expect(readFileSync(path.join(engine.folders.state, file), "latin1")).not.toContain(shell.GATEWAY_KEY);
});

describe("a small window", () => {
  const provider = "openai-compatible";

  test.each([
    ["that the server tells", { provider, model: { contextWindow: 32_768 } }, 0],
    ["that only an error names", { provider, model: { contextWindow: 10_000, hidesWindow: true } }, 1],
    ["behind the Messages API", { model: { contextWindow: 32_768, reservesOutput: true } }, 1],
    [
      "of a local model behind the Messages API",
      {
        model: { contextWindow: 32_768, reservesOutput: true, extraModels: ["qwen3"] },
        config: { model: { name: "qwen3" } },
      },
      0,
    ],
    [
      "in the config",
      { model: { contextWindow: 32_768, reservesOutput: true }, config: { context: { maxTokens: 32_768 } } },
      0,
    ],
  ])("%s is kept to", async (_case, options, refusals) => {
    const engine = await setUp({ ...options, refusals, turns: [bash("seq 500"), bash("seq 600")] });
    expect(await engine.run("work")).toMatchObject({ state: "done" });
    expect(await engine.misses()).toEqual([]);
  });

  test("that cannot hold the prompt is named before a task starts", async () => {
    const engine = await setUp({ provider, model: { contextWindow: 4096 } });
    await expect(engine.start("work")).rejects.toThrow(/has a window of 4096 tokens.*llama.cpp: -c/);
    expect(await engine.request("task.list")).toEqual([]);
  });
});

test("a higher output limit that the server refuses is given up", async () => {
  const turns = [{ ...bash("true"), stop: "max_tokens" }, httpError(400, "max_tokens must be in [1, 8192]")];
  const engine = await setUp({ provider: "openai-compatible", turns });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  expect(engine.sent("turn").map(({ body }) => body.max_tokens)).toEqual([8192, 32_000, 8192]);
});

test("an unknown model pauses the task while its set-up still runs", async () => {
  const config = { setup: "sleep 600", model: { name: "unheard-of" } };
  const engine = await setUp({ config, refusals: 1 });
  expect(await engine.run("work")).toMatchObject({
    state: "paused",
    reason: expect.stringContaining("The model was not found"),
    usage: { output: 0 },
  });
  expect(engine.model.requests.map(purposeOf)).toEqual(["probe"]);
});

test("a whole call that ends with end_turn runs", async () => {
  const engine = await setUp({ turns: [{ ...bash("expr 4000 + 321"), stop: "end_turn" }] });
  await engine.run("work");
  expect(JSON.stringify(engine.sent("turn").at(-1).body)).toContain("4321");
});

test("a model that refuses adaptive thinking goes on, and still caches", async () => {
  const refusal = httpError(400, "adaptive thinking is not supported on this model");
  const engine = await setUp({
    config: { model: { name: "claude-sonnet-4-5" } },
    turns: [refusal, bash("true")],
  });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  const { body, usage } = engine.sent("turn").at(-1);
  expect(body.thinking).toEqual({ type: "disabled" });
  expect(usage.cache_read_input_tokens).toBeGreaterThan(0);
});

test.each(["openai", "google"])(
  "%s's own cache is not warmed, and its steps are no misses",
  async (provider) => {
    const engine = await setUp({ provider, turns: [bash("seq 3000"), NEEDS_APPROVAL] });
    await engine.run("work");
    expect(engine.clock.waits.filter((ms) => ms > 200_000 && ms < 300_000)).toEqual([]);
    expect((await engine.approve()).usage.usd).toBeGreaterThan(0);
    expect(await engine.misses()).toEqual([]);
  },
);
