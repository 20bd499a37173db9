import { describe, expect, test } from "vitest";
import { attempts, bash, call, say } from "../../src/standin/script.ts";
import { assistant, connect, filler, text, user } from "./harness.ts";

const SHOWN = { thinking: { type: "adaptive", display: "summarized" } };
const playing = (reply, options = {}) => connect({ script: () => reply, ...options });
const start = (index, content_block) => ({ type: "content_block_start", index, content_block });
const delta = (index, type, fields) => ({ type: "content_block_delta", index, delta: { type, ...fields } });
const stop = (index) => ({ type: "content_block_stop", index });
const json = (index, partial_json) => delta(index, "input_json_delta", { partial_json });
const toolUse = (name) => ({
  type: "tool_use",
  id: expect.stringMatching(/^toolu_\w{24}$/),
  name,
  input: {},
  caller: { type: "direct" },
});

describe("the shapes of recorded streams", () => {
  test("thinking, text and calls", async () => {
    const calls = [
      { name: "weather", input: { city: "Paris" } },
      { name: "time", input: {} },
    ];
    const { rawEvents } = await playing({ thinking: "Hmm.", text: "Let me check that.", calls });
    const input = { input_tokens: 2, cache_creation_input_tokens: 0, cache_read_input_tokens: 0 };
    expect(await rawEvents(SHOWN)).toEqual([
      {
        type: "message_start",
        message: {
          id: expect.stringMatching(/^msg_\w{24}$/),
          type: "message",
          role: "assistant",
          model: "claude-opus-5-6",
          content: [],
          stop_reason: null,
          stop_sequence: null,
          stop_details: null,
          diagnostics: null,
          usage: {
            ...input,
            cache_creation: { ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0 },
            output_tokens: 1,
            service_tier: "standard",
            inference_geo: "global",
          },
        },
      },
      start(0, { type: "thinking", thinking: "", signature: "" }),
      { type: "ping" },
      delta(0, "thinking_delta", { thinking: "Hmm." }),
      delta(0, "thinking_delta", { thinking: "" }),
      delta(0, "signature_delta", { signature: expect.any(String) }),
      stop(0),
      start(1, text("")),
      delta(1, "text_delta", { text: "Let me check" }),
      delta(1, "text_delta", { text: " that." }),
      stop(1),
      start(2, toolUse("weather")),
      json(2, ""),
      json(2, '{"city":"Par'),
      json(2, 'is"}'),
      stop(2),
      start(3, toolUse("time")),
      json(3, ""),
      stop(3),
      {
        type: "message_delta",
        delta: { stop_reason: "tool_use", stop_sequence: null, stop_details: null },
        usage: { ...input, output_tokens: 14, output_tokens_details: { thinking_tokens: 1 } },
      },
      { type: "message_stop" },
    ]);
  });

  test("redacted thinking arrives whole, without deltas", async () => {
    const { rawEvents } = await playing({ blocks: [{ type: "redacted_thinking" }] });
    const block = { type: "redacted_thinking", data: expect.any(String) };
    expect((await rawEvents()).slice(1, -2)).toEqual([start(0, block), { type: "ping" }, stop(0)]);
  });

  test("cut tool input never closes, yet looks valid to the SDK", async () => {
    const cut = { name: "write", input: { path: "a.txt", content: "a long text" }, cutAt: 30 };
    const { rawEvents, stream } = await playing({ calls: [cut] });
    expect(await rawEvents()).not.toContainEqual(stop(1));
    const { stop_reason, content } = await stream().finalMessage();
    expect([stop_reason, content[1].input]).toEqual(["max_tokens", { path: "a.txt" }]);
  });

  test("a refusal follows partial output", async () => {
    const { stream } = await playing({ text: "Sure", refusal: { category: "cyber" } });
    expect(await stream().finalMessage()).toMatchObject({
      content: [{ type: "thinking" }, text("Sure")],
      stop_reason: "refusal",
      stop_details: { type: "refusal", category: "cyber", explanation: null },
    });
  });
});

describe("delivery", () => {
  const reply = { thinking: "Ça va 🤔", text: "Grüße 👋🏽\n\ndata: 世界".repeat(2) };

  test.each([
    ["in one piece", {}, {}],
    ["a byte at a time", { chunkBytes: 1 }, {}],
    ["among noise", { noisy: true, chunkBytes: 7 }, {}],
    ["at a pace", {}, { paceMs: 1 }],
  ])("a stream %s adds up to the whole message", async (_how, delivery, options) => {
    const { stream, create } = await playing({ ...reply, ...delivery }, options);
    const whole = await create(SHOWN);
    expect(whole.content).toMatchObject([{ thinking: reply.thinking }, text(reply.text)]);
    expect(await stream(SHOWN).finalMessage()).toMatchObject({ ...whole, id: expect.any(String) });
  });

  test("noise is pings, unknown events and empty fragments", async () => {
    const events = await (await playing({ text: "Hi", noisy: true })).rawEvents();
    expect(events.slice(0, 2).map(({ type }) => type)).toEqual(["ping", "future_event"]);
    expect(events).toContainEqual(delta(1, "text_delta", { text: "" }));
  });
});

describe("stop reasons", () => {
  test.each([
    "end_turn",
    "max_tokens",
    "pause_turn",
    "model_context_window_exceeded",
    "schema_enforcement_failed",
  ])("%s can be scripted, even after a call", async (reason) => {
    const { stream } = await playing({ ...bash("ls"), stop: reason });
    expect(await stream().finalMessage()).toMatchObject({ stop_reason: reason, stop_details: null });
  });

  test("a reply can be empty", async () => {
    const { stream } = await playing({ blocks: [] });
    expect(await stream().finalMessage()).toMatchObject({ content: [], stop_reason: "end_turn" });
  });

  test("max_tokens counts thinking, and cuts text between characters", async () => {
    const { create } = await playing({ thinking: filler(8), text: "a👋👋👋" });
    expect(await create({ max_tokens: 10 })).toMatchObject({
      content: [{ type: "thinking" }, text("a👋")],
      stop_reason: "max_tokens",
      usage: { output_tokens: 10 },
    });
    expect((await create({ max_tokens: 12 })).stop_reason).toBe("end_turn");
  });

  test("max_tokens cuts a call", async () => {
    const { rawEvents } = await playing(call("write", { content: filler(100) }));
    const events = await rawEvents({ max_tokens: 50 });
    expect(events.slice(-3, -1)).toMatchObject([
      { type: "content_block_delta" },
      { delta: { stop_reason: "max_tokens" }, usage: { output_tokens: 50 } },
    ]);
  });

  test("output that reaches the window is cut", async () => {
    const { create } = await playing(say(filler(50)), { contextWindow: 100 });
    expect((await create({ messages: [user(filler(20))] })).stop_reason).toBe("end_turn");
    expect(await create({ messages: [user(filler(80))] })).toMatchObject({
      stop_reason: "model_context_window_exceeded",
      usage: { output_tokens: 20 },
    });
  });

  test("the earliest stop sequence ends the reply", async () => {
    const { create } = await playing(bash("ls", "one two three"));
    expect(await create({ stop_sequences: ["three", "two"] })).toMatchObject({
      content: [{ type: "thinking" }, text("one ")],
      stop_reason: "stop_sequence",
      stop_sequence: "two",
    });
  });

  test("a paused turn can be sent back as the last message", async () => {
    const { create } = await connect({
      script: attempts({ text: "So far", stop: "pause_turn" }, say("Done")),
    });
    const messages = [user("Hello"), assistant(...(await create()).content)];
    const { content } = await create({ messages });
    await expect(create({ messages: [...messages, assistant(...content)] })).rejects.toThrow(/prefill/);
  });
});
