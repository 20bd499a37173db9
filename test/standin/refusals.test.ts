import Anthropic from "@anthropic-ai/sdk";
import { describe, expect, test } from "vitest";
import {
  assistant,
  BINDING_BETA,
  connect,
  filler,
  HOUR_MARK,
  IMAGE,
  MARK,
  params,
  result,
  text,
  tool,
  use,
  user,
} from "./harness.ts";

const HAIKU = "claude-haiku-5-5";
const system = (content) => ({ role: "system", content });
const talk = (...messages) => ({ messages });
const afterCalls = (...messages) => talk(user("Go"), assistant(use("a"), use("b")), ...messages);
const [a, b] = [result("a"), result("b")];
const marked = (count) => Array.from({ length: count }, () => text("x", MARK));
const format = (schema) => ({ output_config: { format: { type: "json_schema", schema } } });
const forced = (name) => ({ tools: [tool("ls")], tool_choice: { type: "tool", name } });
const schema = (property) => ({ type: "object", properties: { "x-name": { anyOf: [property] } } });
const strictTool = (property) => ({ tools: [tool("ls", { strict: true, input_schema: schema(property) })] });
const noThinking = (model, effort) => ({ model, thinking: { type: "disabled" }, output_config: { effort } });

// prettier-ignore
const RULES = [
  // [what, the refusal, a request that draws it, its valid twin]
  ["an unknown field", /^colour: Extra inputs/, { colour: "red" }, {}],
  ["an unknown field in a block", /^messages.0.content.0.id: Extra/, talk(user(text("x", { id: 1 }))), talk(user("x"))],
  ["no max_tokens", /^max_tokens: Field required/, { max_tokens: undefined }, { max_tokens: 1 }],
  ["temperature", /^temperature: is not supported/, { temperature: 1 }, {}],
  ["top_p", /^top_p: is not supported/, { top_p: 1 }, {}],
  ["top_k", /^top_k: is not supported/, { top_k: 1 }, {}],
  ["prefill", /prefill/, talk(user("Hi"), assistant("I")), talk(user("Hi"), assistant("I"), user("?"))],
  ["a thinking budget", /^thinking.type: is not supported/, { thinking: { type: "enabled", budget_tokens: 1024 } }, { thinking: { type: "adaptive" } }],
  ["between_tools thinking", /^thinking.type: is not supported/, { thinking: { type: "between_tools" } }, {}],
  ["disabled thinking on Opus", /not supported for this model/, noThinking("claude-opus-5-6", "high"), noThinking(HAIKU, "high")],
  ["disabled thinking above high effort", /xhigh effort/, noThinking(HAIKU, "xhigh"), noThinking(HAIKU, "high")],
  ["tool_choice any", /^tool_choice/, { tools: [tool("ls")], tool_choice: { type: "any" } }, { tools: [tool("ls")], tool_choice: { type: "none" } }],
  ["a forced tool on Opus", /^tool_choice/, forced("ls"), { ...forced("ls"), model: HAIKU }],
  ["forcing an undefined tool", /'cat' not found/, { ...forced("cat"), model: HAIKU }, { ...forced("ls"), model: HAIKU }],
  ["a prompt over the window", /too long: 200001 tokens > 200000/, talk(user(filler(200_001))), talk(user(filler(200_000)))],
  ["too many messages", /at most 100000/, { messages: Array(100_001).fill(user("x")) }, { messages: Array(100_000).fill(user("x")) }],
  ["no messages", /at least one/, talk(), talk(user("x"))],
  ["max_tokens over the limit", /128001 > 128000/, { max_tokens: 128_001 }, { max_tokens: 128_000 }],
  ["a long tool name", /^tools.0.name/, { tools: [tool("x".repeat(129))] }, { tools: [tool("x".repeat(128))] }],
  ["a dot in a tool name", /^tools.0.name/, { tools: [tool("fs.read")] }, { tools: [tool("fs_re-ad2")] }],
  ["duplicate tool names", /must be unique/, { tools: [tool("ls"), tool("ls")] }, { tools: [tool("ls"), tool("cat")] }],
  ["a tool without a schema", /input_schema: Field required/, { tools: [{ name: "bash" }] }, { tools: [{ name: "bash", type: "bash_20250124" }] }],
  ["a nonstandard keyword in a strict tool", /'nullable'/, strictTool({ nullable: true }), strictTool({ type: "null" })],
  ["a nonstandard keyword in an output schema", /'nullable'/, format(schema({ nullable: true })), format(schema({ enum: [{ nullable: 1 }] }))],
  ["an empty text block", /must be non-empty/, talk(user("x", "")), talk(user("x", "y"))],
  ["empty text in a tool result", /must be non-empty/, afterCalls(user(a, result("b", { content: [text("")] }))), afterCalls(user(a, result("b", { content: "" })))],
  ["blank text from the user", /non-whitespace/, talk(user(" \n")), talk(user("x"), assistant("\n\n", "x"), user("x"))],
  ["an empty message", /^messages.1: .*non-empty/, talk(user("x"), assistant(), user("x")), talk(user("x"), user("x"))],
  ["a lone high surrogate", /not valid JSON: no low surrogate/, talk(user("👋".slice(0, 1))), talk(user("👋 \\ud83d"))],
  ["a lone low surrogate", /not valid JSON: no high surrogate/, talk(user("\\" + "👋".slice(1))), talk(user("\\👋"))],
  ["an unanswered call", /^messages.1: .*without `tool_result`.*: b\./, afterCalls(user(a)), afterCalls(user(b, a))],
  ["text ahead of a result", /without `tool_result`/, afterCalls(user(a, "x", b)), afterCalls(user(a, b, "x"))],
  ["a result a turn late", /without `tool_result`/, afterCalls(user(a), assistant("x"), user(b)), afterCalls(user(a), user(b))],
  ["a result for no call", /unexpected `tool_use_id`.*: c\./, afterCalls(user(a, b, result("c"))), afterCalls(user(a, b))],
  ["two results for one call", /unexpected `tool_use_id`.*: a\./, afterCalls(user(a, b, a)), afterCalls(user(a, b))],
  ["a reused call id", /ids must be unique/, afterCalls(user(a, b), assistant(use("a")), user(a)), afterCalls(user(a, b), assistant(use("c")), user(result("c")))],
  ["status with is_error", /cannot be sent together/, afterCalls(user(a, { ...b, status: "failed", is_error: true })), afterCalls(user({ ...a, is_error: true }, { ...b, status: "failed" }))],
  ["a call from the user", /"tool_use" is not valid here/, talk(user(use("a"))), afterCalls(user(a, b))],
  ["a system message first", /^messages.0: a system message/, talk(system("x")), talk(user("x"), system("x"))],
  ["a system message after the assistant", /^messages.2: a system/, talk(user("x"), assistant("x"), system("x")), talk(user("x"), assistant("x"), user("x"), system("x"))],
  ["a user turn after a system message", /^messages.1: a system/, talk(user("x"), system("x"), user("x")), talk(user("x"), system("x"), assistant("x"), user("x"))],
  ["five breakpoints", /maximum of 4.*Found 5/, { system: marked(5) }, { system: marked(4) }],
  ["a top-level breakpoint as the fifth", /Found 5/, { system: marked(4), ...MARK }, { system: marked(3), ...MARK }],
  ["1h after 5m", /must not come after/, { tools: [tool("ls", MARK)], ...HOUR_MARK }, { tools: [tool("ls", HOUR_MARK)], ...MARK }],
  ["conflicting ttls", /conflicts/, { ...talk(user(text("x", HOUR_MARK))), ...MARK }, { ...talk(user(text("x", MARK))), ...MARK }],
  ["a streamed pre-warm", /with stream/, { max_tokens: 0, stream: true }, { max_tokens: 0 }],
  ["a pre-warm with a format", /output format/, { max_tokens: 0, ...format({}) }, format({})],
  ["a pre-warm with a forced tool", /forced tool/, { max_tokens: 0, model: HAIKU, ...forced("ls") }, { model: HAIKU, ...forced("ls") }],
  ["a server tool", /"web_fetch_20250910".*not implemented/, { tools: [{ type: "web_fetch_20250910", name: "web_fetch" }] }, { tools: [tool("web_fetch")] }],
];

test.each(RULES)("refuses %s, and accepts its twin", async (_what, reason, refused, twin) => {
  const { client, standIn } = await connect({ contextWindow: 200_000 });
  // Without a timeout of its own, the SDK would not send the largest max_tokens.
  const send = (overrides) => client.messages.create(params(overrides), { timeout: 100_000 });

  const error = await send(refused).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(Anthropic.BadRequestError);
  expect(error.requestID).toMatch(/^req_/);
  expect(error.error).toEqual({
    type: "error",
    error: { type: "invalid_request_error", message: expect.stringMatching(reason) },
    request_id: error.requestID,
  });

  await send(twin);
  expect(standIn.requests).toMatchObject([
    { status: 400, refusal: error.error.error.message, usage: null },
    { status: 200, refusal: null },
  ]);
});

test("accepts everything in an ordinary agent request", async () => {
  const { stream } = await connect();
  const loose = { type: "object", "x-vendor": true };
  const reply = stream({
    tools: [
      tool("bash", { description: "Run", eager_input_streaming: true, input_schema: loose, ...HOUR_MARK }),
    ],
    system: [text("Be brief", HOUR_MARK)],
    messages: [
      user(text("Look", MARK), IMAGE),
      assistant(text("Looking", { citations: null }), { ...use("a"), caller: { type: "direct" } }),
      user(result("a", { content: [text("Saw"), IMAGE], is_error: false, ...MARK })),
    ],
    tool_choice: { type: "auto", disable_parallel_tool_use: true },
    thinking: { type: "adaptive", display: "summarized" },
    output_config: { effort: "max" },
    metadata: { user_id: "someone" },
    diagnostics: { previous_message_id: null },
    service_tier: "auto",
    max_tokens: 64_000,
  });
  expect(await reply.finalText()).toBe("Hi");
});

describe("the envelope", () => {
  async function post(headers, body = JSON.stringify(params())) {
    const { standIn } = await connect();
    const response = await fetch(`${standIn.url}/v1/messages`, { method: "POST", headers, body });
    return `${response.status} ${(await response.json()).error?.message}`;
  }
  const key = { "x-api-key": "k" };
  const version = { "anthropic-version": "2026-10-21" };

  test("needs a key and a version", async () => {
    expect(await post(version)).toMatch(/^401 x-api-key/);
    expect(await post(key)).toMatch(/^400 anthropic-version/);
    expect(await post({ ...key, "anthropic-version": "2020-01-01" })).toMatch(/^400 .*not implemented/);
    expect(await post({ ...key, ...version })).toMatch(/^200/);
  });

  test("needs well-formed JSON of at most 128 MB", async () => {
    const send = (body) => post({ ...key, ...version }, body);
    const saying = (json) => JSON.stringify(params()).replace("Hello", json);
    expect(await send("{")).toMatch(/^400 .*not valid JSON/);
    expect(await send("")).toMatch(/^400 body/);
    expect(await send(Buffer.from(saying("é"), "latin1"))).toMatch(/^400 .*not valid JSON/);
    expect(await send(saying("é \\uD83D\\uDC4B"))).toMatch(/^200/);
    expect(await send(Buffer.alloc(128 * 1024 * 1024 + 1))).toMatch(/^413/);
  });

  test.each(["apiKey", "authToken"])("checks the %s when it is given one", async (field) => {
    const { client } = await connect({ apiKey: "right" });
    const send = (secret) => client.withOptions({ apiKey: null, [field]: secret }).messages.create(params());
    await expect(send("wrong")).rejects.toMatchObject({ status: 401, type: "authentication_error" });
    await expect(send("right")).resolves.toMatchObject({ stop_reason: "end_turn" });
  });

  test("serves only the models it knows or was given", async () => {
    const { create } = await connect({ extraModels: ["local"] });
    await expect(create({ model: "claude-opus" })).rejects.toMatchObject({
      status: 404,
      type: "not_found_error",
    });
    await expect(create({ model: "local" })).resolves.toMatchObject({ model: "local" });
  });

  test("a beta field needs its header", async () => {
    const { create } = await connect();
    const request = { thinking: { type: "adaptive", block_binding: {} } };
    await expect(create(request)).rejects.toThrow(/block_binding: Extra inputs/);
    await expect(create(request, BINDING_BETA)).resolves.toMatchObject({ input_transformations: [] });
  });

  test("says what it does not implement", async () => {
    const { client } = await connect();
    const compact = (betas) =>
      client.beta.messages.create(params({ compaction: { type: "summarize" }, betas }));
    await expect(compact([])).rejects.toThrow(/compaction: Extra inputs/);
    await expect(compact(["compact-2026-09-04"])).rejects.toThrow(/compact-2026-09-04 is not implemented/);
    await expect(client.models.list()).rejects.toThrow(/404.*GET \/v1\/models is not implemented/);
  });
});
