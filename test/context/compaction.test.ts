import { describe, expect, test } from "vitest";
import { attempts, bash, call, httpError, say } from "../../src/standin/script.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { MINUTE, NEEDS_APPROVAL, printing, setUp, textsOf, tokensOf } from "./harness.ts";

const LIMIT = 16_000;
const SMALL_WINDOW = { context: { maxTokens: LIMIT } };

const largestRequest = ({ model }) => Math.max(...model.requests.map(tokensOf));

test("by hand: open calls are answered first, and the summary is asked for on the cached prefix", async () => {
  const engine = await setUp({ turns: [NEEDS_APPROVAL], summary: say("The tyres are off.") });
  await engine.run("work");
  await engine.compact();
  expect(await engine.approve()).toMatchObject({ state: "done" });

  expect(await engine.windows()).toEqual(["start", "asked"]);
  const [[first, second], [summary]] = [engine.sent("turn"), engine.sent("summary")];
  expect(summary.usage.cache_read_input_tokens).toBe(tokensOf(first));
  expect(JSON.stringify(summary.body.messages.at(-1))).toContain("HEAD is now at");
  expect(second.body.messages).toHaveLength(1);
  expect(engine.prompt()).toContain("The tyres are off.");
});

test("a window that fills up is followed by a new one, again and again", async () => {
  const turns = Array.from({ length: 20 }, (_, turn) => ({ calls: [printing(1500, turn)] }));
  const engine = await setUp({ turns, config: SMALL_WINDOW });
  expect(await engine.run("work")).toMatchObject({ state: "done" });

  const [, ...later] = await engine.windows();
  expect(later.length).toBeGreaterThan(1);
  expect(new Set(later)).toEqual(new Set(["context-full"]));
  expect((await engine.misses()).map(({ cause }) => cause)).toEqual(later.map(() => "compacted"));
  expect(largestRequest(engine)).toBeLessThanOrEqual(LIMIT);
  expect(await engine.events("tool.started")).toHaveLength(20);
});

test("one huge batch of results takes no request over the limit, and the agent sees a part of each", async () => {
  const marks = ["alpha", "beta", "gamma", "delta", "epsilon", "zeta"];
  const turns = [{ calls: marks.map((mark) => printing(6000, mark)) }];
  const engine = await setUp({ turns, config: SMALL_WINDOW });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  expect(largestRequest(engine)).toBeLessThanOrEqual(LIMIT);
  const { content } = engine.sent("turn")[1].body.messages.at(-1);
  expect(content.map((result) => result.content.split(" ")[0])).toEqual(marks);
});

describe("all that matters survives two compactions with a summary that is", () => {
  const todos = ["Jack the car up", "Swap the wheels", "Lower the car"].map((text) => ({
    kind: "todo",
    text,
  }));
  const finishFirstTodo = ({ heard }) => call("notes", { done: [/^(\S+) Jack/m.exec(heard)[1]] });
  const instructions = [
    "Never touch `vendor/`.",
    "Écris « en français » 🏁\n  and keep <b>this</b> indent",
    "Go.",
  ];

  test.each([
    ["useless", say("Things happened."), null],
    ["refused", httpError(400), /refused/],
    ["lost to an outage", httpError(529), /busy or down/],
    ["empty", { blocks: [] }, /empty/],
    ["cut off", { text: "UNUSABLE", stop: "max_tokens" }, /cut off/],
    ["oversized", say("UNUSABLE ".repeat(2000)), /too long/],
    ["a tool call", bash("touch UNUSABLE", "UNUSABLE"), /tool_use/],
  ])("%s", async (_case, summary, error) => {
    const turns = [call("notes", { add: todos }), finishFirstTodo, bash("touch wheel.txt")];
    const engine = await setUp({ turns, summary, clock: new ManualClock(MINUTE) });
    await engine.run("Change the tyres");
    await engine.say(instructions[0]);
    for (const instruction of instructions.slice(1)) {
      await engine.compact();
      expect(await engine.say(instruction)).toMatchObject({ state: "done" });
    }

    const outcome = { error: error && expect.stringMatching(error) };
    expect(await engine.events("summary.finished")).toMatchObject([outcome, outcome]);
    const texts = textsOf(engine.sent("turn").at(-1));
    expect(texts[0]).toBe("<goal>\nChange the tyres\n</goal>");
    expect(texts.filter((text) => text.startsWith("<instruction>"))).toEqual(
      instructions.map((text) => `<instruction>\n${text}\n</instruction>`),
    );
    expect(texts[1]).toMatch(/done: Jack the car up\n.*todo: Swap the wheels\n.*todo: Lower the car/);
    expect(texts[1]).toContain("Your next step: Swap the wheels");
    expect(texts[1]).toContain("wheel.txt");
    expect(engine.prompt()).not.toContain("UNUSABLE");
    expect(await engine.events("tool.started")).toHaveLength(turns.length);
  });
});

test("a compaction that frees too little pauses the task, until the window is made larger", async () => {
  const engine = await setUp({ config: SMALL_WINDOW });
  await engine.run("work");
  const instruction = "Mind every word. ".repeat(2500);
  const paused = { state: "paused", reason: expect.stringContaining("Raise context.maxTokens") };
  expect(await engine.say(instruction)).toMatchObject(paused);
  expect(await engine.resume()).toMatchObject(paused);
  expect(await engine.windows()).toEqual(["start", "context-full"]);
  expect(largestRequest(engine)).toBeLessThanOrEqual(LIMIT);

  engine.configure({ context: { maxTokens: 4 * LIMIT } });
  expect(await engine.resume()).toMatchObject({ state: "done" });
  expect(engine.prompt()).toContain(instruction);
});

test.each(["compaction.requested", "summary.requested", "summary.finished", "session.started"])(
  "a crash right after %s recovers",
  async (type) => {
    let calls = 0;
    const fill = ({ opening }) =>
      opening.includes("already worked") ? say("Finished.") : { calls: [printing(6000, `x${calls++}`)] };
    const turns = [say("Ready."), ...Array(12).fill(fill)];
    const engine = await setUp({ turns, summary: say("The tyres are off."), config: SMALL_WINDOW });
    await engine.run("work");
    await Promise.all([engine.crashAt(type), engine.request("task.say", { task: "t1", text: "Be quick." })]);
    expect(await engine.wait()).toMatchObject({ state: "paused" });
    expect(await engine.events("task.moved")).toContainEqual(expect.objectContaining({ afterCrash: true }));

    expect(await engine.resume()).toMatchObject({ state: "done", result: "Finished." });
    expect(await engine.windows()).toEqual(["start", "context-full"]);
    expect(await engine.events("summary.finished")).toHaveLength(1);
    expect(await engine.events("tool.started")).toHaveLength(calls);
    expect(engine.prompt()).toContain("The tyres are off.");
    expect(engine.prompt().match(/Be quick\./g)).toHaveLength(1);
  },
);

test("recall finds what was cut, by its words and by its pointer", async () => {
  const engine = await setUp({
    turns: [
      bash("seq 1000; echo torque is $((400 + 50)) Nm; seq 1000"),
      say("Read."),
      ({ opening }) => ({
        calls: [
          { name: "recall", input: { query: "torque Nm" } },
          { name: "recall", input: { event: Number(/recall event (\d+)/.exec(opening)[1]) } },
        ],
      }),
    ],
  });
  await engine.run("work");
  await engine.compact();
  await engine.say("What was the figure?");

  expect(engine.prompt()).not.toContain("450 Nm");
  const found = { failed: false, content: expect.stringContaining("torque is 450 Nm") };
  expect((await engine.events("tool.finished")).slice(1)).toMatchObject([found, found]);
});

test("the summary role has its own model, effort and price", async () => {
  const summary = { name: "claude-sonnet-5-6", effort: "low" };
  const prices = { [summary.name]: { input: 0, cacheRead: 0, cacheWrite: 0, output: 1e6 } };
  const engine = await setUp({ config: { model: { roles: { summary }, prices } } });
  await engine.run("work");
  await engine.compact();
  await engine.say("More");

  const [{ body, usage }] = engine.sent("summary");
  expect(body).toMatchObject({ model: summary.name, output_config: { effort: "low" } });
  expect(engine.sent("turn").map((turn) => turn.body.model)).toEqual(["claude-opus-5-6", "claude-opus-5-6"]);
  expect(await engine.events("summary.finished")).toMatchObject([{ usage: { usd: usage.output_tokens } }]);
});

test("a transcript whose signatures are refused is left for a new window", async () => {
  const engine = await setUp({ turns: [{ thinking: "A passing thought.", text: "Ready." }], refusals: 1 });
  await engine.run("work");
  await engine.corrupt("A passing thought.", "Another thought.");
  expect(await engine.say("Be quick.")).toMatchObject({ state: "done" });

  expect(engine.model.requests[1].refusal).toContain("signature");
  expect(await engine.windows()).toEqual(["start", "rejected"]);
  expect(engine.prompt()).toContain("Be quick.");
});

test("a summary is tried again after an outage, however long the one before it lasted", async () => {
  const outage = [httpError(529), httpError(529), httpError(529)];
  const summary = attempts(httpError(529), say("The tyres are off."));
  const turns = [say("Ready."), ...outage, httpError(413)];
  const engine = await setUp({ turns, summary, clock: new ManualClock(MINUTE) });
  await engine.run("work");
  await engine.say("More");
  expect(engine.prompt()).toContain("The tyres are off.");
});
