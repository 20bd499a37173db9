import { describe, expect, test } from "vitest";
import { attempts, bash, httpError, say } from "../../src/standin/script.ts";
import {
  assistant,
  connect,
  filler,
  gate,
  HOUR_MARK,
  IMAGE,
  MARK,
  result,
  text,
  tool,
  use,
  user,
} from "./harness.ts";

const bill = ({ usage }) => ({
  read: usage.cache_read_input_tokens,
  written: usage.cache_creation_input_tokens,
  plain: usage.input_tokens,
});
const read = (message) => bill(message).read;
const size = (message) => Object.values(bill(message)).reduce((sum, tokens) => sum + tokens);
const shared = (mark = MARK, tokens = 1000) => ({ system: [text(filler(tokens), mark)] });
const times = (count, make) => Array.from({ length: count }, (_, index) => make(`n${index}`));

test("a marked prefix is written once and read after that", async () => {
  const { create, stream } = await connect();
  expect(bill(await create(shared()))).toEqual({ read: 0, written: 1000, plain: 2 });
  expect(bill(await stream(shared()).finalMessage())).toEqual({ read: 1000, written: 0, plain: 2 });
  expect(bill(await create(shared({})))).toEqual({ read: 0, written: 0, plain: 1002 });
});

test("a prefix below the minimum goes uncached", async () => {
  const { create } = await connect();
  await create(shared(MARK, 511));
  expect(bill(await create(shared(MARK, 511)))).toEqual({ read: 0, written: 0, plain: 513 });
  expect(bill(await create(shared(MARK, 512))).written).toBe(512);
});

test("writes happen only at breakpoints", async () => {
  const { create } = await connect();
  await create({ ...shared({}), ...MARK });
  expect(bill(await create(shared()))).toMatchObject({ read: 0, written: 1000 });
});

test("in an append-only conversation, each request reads all of the last and adds its output", async () => {
  const { create, client } = await connect({ script: () => bash("ls", "Looking.") });
  const request = { model: "claude-opus-5-6", ...shared(), ...MARK, messages: [user("Go")] };
  let last = await create(request);
  for (let turn = 0; turn < 25; turn++) {
    request.messages.push(assistant(...last.content), user(result(last.content[2].id)));
    const counted = await client.messages.countTokens(request);
    const next = await create(request);
    const resultTokens = 9;
    expect(bill(next)).toEqual({
      read: size(last),
      written: last.usage.output_tokens + resultTokens,
      plain: 0,
    });
    expect(counted).toEqual({ input_tokens: size(next) });
    last = next;
  }
});

test("writes are split by lifetime", async () => {
  const { create, advance } = await connect();
  const request = { ...shared(HOUR_MARK), messages: [user(text(filler(300), MARK))] };
  const split = async () => (await create(request)).usage.cache_creation;
  expect(await split()).toEqual({ ephemeral_1h_input_tokens: 1000, ephemeral_5m_input_tokens: 300 });
  advance(600);
  expect(await split()).toEqual({ ephemeral_1h_input_tokens: 0, ephemeral_5m_input_tokens: 300 });
});

describe("look-back", () => {
  test.each([
    ["19 blocks", [user(...times(19, text))], 1000],
    ["20 blocks", [user(...times(20, text))], 0],
    ["runs of 30 calls and results", [assistant(...times(30, use)), user(...times(30, result))], 1000],
  ])("across %s", async (_what, added, expected) => {
    const { create } = await connect();
    const first = user(filler(1000));
    await create({ messages: [first], ...MARK });
    expect(read(await create({ messages: [first, ...added], ...MARK }))).toBe(expected);
  });
});

describe("tiers", () => {
  const conversation = (input = { a: 1, b: 2 }, ...after) => [
    user("Go"),
    assistant(use("a", input)),
    user(result("a", MARK), ...after),
  ];
  const tools = (letter) => [tool("bash", { description: filler(1000, letter), ...MARK })];
  const base = { tools: tools("x"), ...shared(), messages: conversation() };

  test.each([
    ["the model", { model: "claude-sonnet-5-6" }, "nothing", "model_changed"],
    ["a tool", { tools: tools("y") }, "nothing", "tools_changed"],
    ["the system text", shared(MARK, 999), "tools", "system_changed"],
    ["speed", { speed: "fast" }, "tools", "system_changed"],
    ["tool_choice", { tool_choice: { type: "none" } }, "system", "messages_changed"],
    ["effort", { output_config: { effort: "high" } }, "system", "messages_changed"],
    ["a first image", { messages: conversation(undefined, IMAGE) }, "system", "messages_changed"],
    ["key order in a call", { messages: conversation({ b: 2, a: 1 }) }, "system", "messages_changed"],
    ["effort, to its default", { output_config: { effort: "medium" } }, "all", undefined],
    [
      "an appended system message",
      { messages: [...conversation(), { role: "system", content: "x" }] },
      "all",
      undefined,
    ],
  ])("changing %s keeps what it should, and diagnostics say why", async (_what, change, kept, reason) => {
    const { create, stream } = await connect();
    const first = await create({ ...base, diagnostics: { previous_message_id: null } });
    const toolTokens = bill(await create({ tools: base.tools })).read;
    const second = await stream({
      ...base,
      ...change,
      diagnostics: { previous_message_id: first.id },
    }).finalMessage();

    expect(toolTokens).toBeGreaterThan(1000);
    expect(read(second)).toBe(
      { nothing: 0, tools: toolTokens, system: toolTokens + 1000, all: size(first) }[kept],
    );
    expect(first.diagnostics).toBeNull();
    const missed = Math.min(size(first), size(second)) - read(second);
    const miss = { cache_miss_reason: { type: reason, cache_missed_input_tokens: missed } };
    expect(second.diagnostics).toEqual(reason ? miss : null);
  });

  test("diagnostics say when the previous message is unknown", async () => {
    const { create } = await connect();
    const { diagnostics } = await create({ diagnostics: { previous_message_id: "msg_gone" } });
    expect(diagnostics).toEqual({ cache_miss_reason: { type: "previous_message_not_found" } });
  });
});

describe("time", () => {
  test.each([
    [300, MARK],
    [3600, HOUR_MARK],
  ])("an entry lives %i seconds from its last use", async (seconds, mark) => {
    const { create, advance } = await connect();
    const reads = [];
    for (const wait of [0, seconds - 1, seconds - 1, seconds]) {
      advance(wait);
      reads.push(read(await create(shared(mark))));
    }
    expect(reads).toEqual([0, 1000, 1000, 0]);
  });

  test("generation uses up the lifetime", async () => {
    const { create, advance } = await connect({ script: () => (advance(200), say("slow")) });
    await create(shared());
    advance(100);
    expect(read(await create(shared()))).toBe(0);
  });

  test("a 1h marker does not lengthen a 5m entry for free", async () => {
    const { create, advance } = await connect();
    await create(shared());
    expect(read(await create(shared(HOUR_MARK)))).toBe(1000);
    advance(300);
    expect(read(await create(shared(HOUR_MARK)))).toBe(0);
  });

  test("requests that start before the first response each pay for a write", async () => {
    const bothAsked = gate();
    const script = attempts(
      () => bothAsked.opened.then(() => say("first")),
      () => (bothAsked.open(), say("later")),
    );
    const { create } = await connect({ script });
    const together = await Promise.all([create(shared()), create(shared())]);
    expect(together.map((message) => bill(message).written)).toEqual([1000, 1000]);
  });

  test("an entry is readable as soon as its response begins", async () => {
    const { create, client } = await connect({
      script: attempts({ fault: { type: "stall", after: 1 } }, say("ok")),
    });
    await client.messages.create({
      model: "claude-opus-5-6",
      max_tokens: 9,
      messages: [user("x")],
      ...shared(),
      stream: true,
    });
    expect(read(await create(shared()))).toBe(1000);
  });

  test.each([
    ["an HTTP error", httpError(529)],
    ["a reset before the headers", { fault: { type: "reset", after: 0 } }],
  ])("%s writes nothing", async (_what, failure) => {
    const { create, stream } = await connect({ script: attempts(failure, say("ok")) });
    await expect(stream(shared()).finalMessage()).rejects.toThrow();
    expect(read(await create(shared()))).toBe(0);
  });
});

test("pre-warming writes the cache without asking the script, and counting does neither", async () => {
  const { create, client } = await connect({ script: attempts(say("first"), say("second")) });
  await client.messages.countTokens({ model: "claude-opus-5-6", messages: [user("x")], ...shared() });
  expect(await create({ ...shared(), max_tokens: 0, messages: [user("warm")] })).toMatchObject({
    content: [],
    stop_reason: "max_tokens",
    usage: { cache_creation_input_tokens: 1000, output_tokens: 0 },
  });
  const reply = await create(shared());
  expect([read(reply), reply.content[1].text]).toEqual([1000, "first"]);
});
