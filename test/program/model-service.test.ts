import { describe, expect, test } from "vitest";
import { attempts, bash, httpError, rateLimited, say, spendCapped } from "../../src/standin/script.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";

const touch = { calls: [{ name: "bash", input: { command: "touch ran # and a long comment" } }] };

describe("a reply that cannot be trusted runs no tool", () => {
  test.each([
    ["cut in the call's input", { calls: [{ ...touch.calls[0], cutAt: 24 }], stop: "max_tokens" }],
    ["without its end", { ...touch, fault: { type: "no_message_stop" } }],
    ["broken by an error event", { ...touch, fault: { type: "error_event" } }],
    ["broken by a reset", { ...touch, fault: { type: "reset" } }],
    ["against the schema", { ...touch, stop: "schema_enforcement_failed" }],
    ["empty", { blocks: [] }],
    ["overloaded", httpError(529)],
    ["rate limited", rateLimited(1)],
  ])("%s", async (_case, reply) => {
    const world = await createWorld({ plays: { work: [attempts(reply, say("Second try."))] } });
    expect(await world.json("run", "work")).toMatchObject({
      state: "done",
      reason: null,
      result: "Second try.",
    });
    expect((await world.events("t1")).filter(({ type }) => type === "tool.started")).toEqual([]);
  });
});

describe("the model service", () => {
  test("in an outage leaves the task running, with the reason", async () => {
    let down = true;
    const world = await createWorld({ script: () => (down ? httpError(500) : say("Back.")) });
    await world.start("work");
    await eventually(async () =>
      expect(await world.json("status", "t1")).toMatchObject({
        state: "running",
        reason: expect.stringContaining("500"),
      }),
    );
    down = false;
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", reason: null });
  });

  test.each([
    ["a spend cap", spendCapped(), /cannot spend more/],
    ["a refusal", { ...touch, refusal: { explanation: "Not this" } }, /declined.*Not this/],
  ])("pauses the task on %s, without a retry", async (_case, reply, reason) => {
    const world = await createWorld({ script: () => reply });
    expect(await world.json("run", "work")).toMatchObject({
      state: "paused",
      reason: expect.stringMatching(reason),
    });
    expect(world.requests()).toHaveLength(1);
  });

  test("gets cut text continued, and an answer for a call that makes no sense", async () => {
    const nonsense = {
      calls: [
        { name: "teleport", input: {} },
        { name: "bash", input: { cmd: "ls" } },
      ],
    };
    const world = await createWorld({
      plays: { work: [{ text: "Half \ud83d", stop: "max_tokens" }, nonsense, say("Whole.")] },
    });
    expect(await world.json("run", "work")).toMatchObject({ state: "done", result: "Whole." });
    expect(world.heard()).toMatch(/no tool named teleport[^]*does not fit the bash tool[^]*command/);
  });
});

describe("a new context window opens from the task's memory", () => {
  test("when the old one is full", async () => {
    const world = await createWorld({
      config: { context: { maxTokens: 14_000 } },
      script: ({ opening, turn }) =>
        opening.includes("already worked") ? say("Finished.") : bash(`echo ${turn} > notes; seq 2000`),
    });
    expect(await world.json("run", "Count things")).toMatchObject({ state: "done" });
    expect(world.heard()).toMatch(/Count things[^]*Changed so far:\nnotes/);
    const sizes = world
      .requests()
      .map(
        ({ usage }) => usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
      );
    expect(Math.max(...sizes)).toBeLessThanOrEqual(14_000);
  });

  test("when the model is changed, with every instruction word for word", async () => {
    const world = await createWorld({ script: () => say("Fine.") });
    await world.json("run", "work");
    await world.json("say", "t1", "Never use tabs");
    await world.json("wait", "t1");
    writeFiles(world.home, { "agent.config.json": '{"model": {"name": "claude-sonnet-5-6"}}' });
    await world.json("say", "t1", "Then tidy up");
    await world.json("wait", "t1");
    const { model, messages } = world.requests().at(-1).body;
    expect([model, messages.length]).toEqual(["claude-sonnet-5-6", 1]);
    expect(world.heard().match(/Never use tabs|Then tidy up/g)).toEqual(["Never use tabs", "Then tidy up"]);
  });
});

test.each([
  [
    "each window is too large after one turn",
    ({ turn }) => (turn === 0 ? bash("echo $RANDOM") : httpError(413)),
    /Raise context.maxTokens/,
  ],
  [
    "each transcript is refused",
    ({ turn }) => (turn === 0 ? bash("echo $RANDOM") : httpError(400, "Invalid signature")),
    /refused the transcript/,
  ],
])("a task is paused, and does not loop, when %s", async (_case, script, reason) => {
  const world = await createWorld({ config: { context: { maxTokens: 14_000 } }, script });
  expect(await world.json("run", "work")).toMatchObject({
    state: "paused",
    reason: expect.stringMatching(reason),
  });
  // Six windows, each with a turn, a refused request and at most a summary.
  expect(world.requests().length).toBeLessThanOrEqual(18);
});
