import { afterEach, describe, expect, it, vi } from "vitest";
import { imageBlock, type Message, toolResult } from "../../src/engine/services/model/messages.ts";
import type { Reply } from "../../src/engine/services/model/provider.ts";
import {
  ADAPTED,
  callDelta,
  candidate,
  chatEnd,
  connect,
  delta,
  item,
  KEY,
  message,
  NAMES,
  responseEnd,
  TOOL_TURN,
  user,
} from "./wire.ts";

const PNG = { mediaType: "image/png", base64: "UElYRUxT" };
const CHAT = ["openai-compatible", "openrouter"] as const;

/** The conversation after a reply that called a tool, as the journal returns it. */
function after(reply: Reply | undefined, image?: typeof PNG, text = "a.txt"): Message[] {
  const messages = [
    user("The project.", "The goal."),
    { role: "assistant", content: reply?.content },
    { role: "user", content: toolResult("call_1", text, false, image) },
  ];
  return JSON.parse(JSON.stringify(messages)) as Message[];
}

const refusal = (status: number, error: unknown) => Response.json({ error }, { status });

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

describe.each(NAMES)("%s", (name) => {
  it("streams a reply, and counts each token once", async () => {
    const { reply, usage, streamed } = await (await connect(name)).ask(TOOL_TURN[name]);
    expect(reply?.stopReason).toBe("tool_use");
    expect(reply?.content.slice(-3)).toMatchObject([
      { type: "thinking" },
      { type: "text", text: "Looking." },
      { type: "tool_use", id: "call_1", name: "shell", input: { command: "ls" } },
    ]);
    expect(streamed.flatMap(([text, isThinking]) => (isThinking ? text : [])).join("")).toBe("Hm.Hm.");
    expect(usage).toEqual({ input: 40, cacheRead: 60, cacheWrite: 0, output: 20 });
  });

  // Other bytes would make every stored session miss its cache, or be refused. Do not update this to pass an upgrade.
  it("sends these bytes for a stored conversation", async () => {
    const { reply } = await (await connect(name)).ask(TOOL_TURN[name]);
    const messages = after(reply, PNG);
    messages[2]?.content.push(...user("And this:").content, imageBlock(PNG));
    const { url, body } = await (await connect(name)).ask(TOOL_TURN[name], { messages });
    expect(`${JSON.stringify(reply?.content)}\n\n${url}\n${body}`).toMatchSnapshot();
  });

  it("repeats the request before, but for its breakpoints", async () => {
    const { ask } = await connect(name);
    const first = await ask(TOOL_TURN[name]);
    const second = await ask(TOOL_TURN[name], { messages: after(first.reply) });
    const [old, grown] = [first, second].map(({ json: { input, messages, contents, ...rest } }) => ({
      rest,
      list: JSON.stringify(input ?? messages ?? contents).replaceAll(
        ',"cache_control":{"type":"ephemeral"}',
        "",
      ),
    }));
    expect(grown?.rest).toEqual(old?.rest);
    expect(grown?.list.slice(0, old!.list.length - 1)).toBe(old?.list.slice(0, -1));
  });

  it("gives another model none of the first one's reasoning", async () => {
    const { ask } = await connect(name);
    const messages = after((await ask(TOOL_TURN[name])).reply);
    const { body } = await ask(TOOL_TURN[name], { messages, answeredBy: { model: "small", effort: null } });
    expect(body).toContain("Looking.");
    expect(body).not.toMatch(/SEALED|Hm\./);
  });

  it("asks for no thinking, effort or caching in a plain request", async () => {
    const { ask } = await connect(name);
    const prompt = { thinking: null, tools: undefined };
    const { body } = await ask(TOOL_TURN[name], { prompt, messages: "Rate \ud83d this." });
    expect(body).toContain("Rate \ufffd this.");
    expect(body).not.toMatch(/effort|summary|thinking|cache|enabled|tools/i);
  });

  it("uses the task's key and headers, and nothing of the process", async () => {
    for (const variable of [
      "OPENAI_API_KEY",
      "OPENROUTER_API_KEY",
      "GOOGLE_GENERATIVE_AI_API_KEY",
      "OPENAI_BASE_URL",
    ])
      vi.stubEnv(variable, "stray");
    const spies = [
      vi.spyOn(console, "warn"),
      vi.spyOn(globalThis, "fetch").mockRejectedValue(new Error("no")),
    ];
    const { headers } = await (await connect(name, { headers: { "X-Team": "blue" } })).ask(TOOL_TURN[name]);
    expect(headers.get(name === "google" ? "x-goog-api-key" : "authorization")).toContain(KEY);
    expect(["x-team", "x-pitwall-task", "x-pitwall-subtask"].map((key) => headers.get(key))).toEqual([
      "blue",
      "t1",
      null,
    ]);
    const keyless = await (await connect(name, { env: {} })).ask(TOOL_TURN[name]);
    expect(keyless.url + [...keyless.headers].join()).not.toContain("stray");
    for (const spy of spies) expect(spy).not.toHaveBeenCalled();
  });

  it("fails a stream that ends or breaks at any point, and estimates its output", async () => {
    const { ask } = await connect(name);
    // A Chat stream is whole once its usage has come.
    const events = TOOL_TURN[name].filter((event) => event !== "[DONE]");
    for (let length = 0; length < events.length; length++)
      for (const end of [[], [new Error("read ECONNRESET")]])
        expect(await ask([...events.slice(0, length), ...end])).toMatchObject({
          error: { action: "retry" },
          billed: true,
        });
    const { usage, error } = await ask([...events.slice(0, -1), new Error("silent for 120 s")]);
    expect(usage.output).toBe(8);
    expect(error?.reason).toContain("silent for 120 s");
  });

  it("sends a refused request once, bills nothing, and hides the key", async () => {
    const { ask, sent } = await connect(name);
    const down = await ask(new Response("<h1>Bad gateway</h1>", { status: 502 }));
    expect(down).toMatchObject({ error: { action: "retry", cause: "outage" }, billed: false });
    expect(await ask(new Error("connect ECONNREFUSED"))).toMatchObject({
      error: { action: "retry" },
      billed: false,
    });
    const { error } = await ask(refusal(401, { message: `${KEY} is wrong` }));
    expect(error).toMatchObject({ action: "stop", cause: "key" });
    expect(error?.reason).not.toContain(KEY);
    const lost = await ask(refusal(200, "Unexpected endpoint"));
    expect(lost).toMatchObject({ error: { action: "stop" }, billed: false });
    expect(sent).toHaveLength(4);
  });

  it("makes an MCP server's schema one that the API takes", async () => {
    const node = { type: "object", properties: { next: { $ref: "#/$defs/node" } } };
    const properties = {
      tree: { $ref: "#/$defs/node", description: "A tree." },
      far: { $ref: "other.json" },
      list: { type: "array" },
      pair: { type: "array", items: [{ type: "string" }, { type: "number" }] },
      definitions: true,
    };
    const schema = { $schema: "draft-07", type: "object" as const, properties, $defs: { node }, not: {} };
    const tools = [
      { name: "mcp", description: "", input_schema: schema },
      { name: "bare", description: "", input_schema: { type: "object" as const } },
      { name: "web_search", type: "web_search_20250305" },
    ];
    const { body } = await (await connect(name)).ask(TOOL_TURN[name], { prompt: { tools } });
    const portable = {
      tree: { type: "object", properties: { next: {} }, description: "A tree." },
      far: {},
      list: { type: "array", items: {} },
      pair: { type: "array", items: { anyOf: [{ type: "string" }, { type: "number" }] } },
      definitions: {},
    };
    expect(body).toContain(JSON.stringify({ type: "object", properties: portable }));
    expect(body).toContain('{"type":"object","properties":{}}');
    expect(body).not.toContain("web_search");
  });

  it("gives a call whose id was used before a new one", async () => {
    const { ask } = await connect(name);
    const { reply } = await ask(TOOL_TURN[name], { messages: after((await ask(TOOL_TURN[name])).reply) });
    expect(reply?.content.at(-1)).toHaveProperty("id", expect.stringMatching(/^[0-9a-f]{9}$/));
  });
});

it.each([
  ["openai", "gpt-5.6-sol", "max", '"effort":"max"'],
  ["openai", "gpt-5.5", "max", '"effort":"xhigh"'],
  ["openai", "o3", "xhigh", '"effort":"high"'],
  ["openai", "gpt-5-pro", "low", '"effort":"high"'],
  ["openai", "my-deployment", "low", '"effort":"low"'],
  ["openai", "gpt-4.1", "high", null],
  ["openai", "my-deployment", null, null],
  ["openai-compatible", "qwen3", "max", '"reasoning_effort":"high"'],
  ["openai-compatible", "qwen3", null, null],
  ["openrouter", "openai/gpt-5.5", "max", '"reasoning":{"effort":"xhigh"}'],
  ["openrouter", "anthropic/claude-opus-5.6", null, '"reasoning":{"enabled":true}'],
  ["openrouter", "qwen/qwen3", null, null],
  ["google", "gemini-2.5-flash", "max", '"thinkingBudget":24576'],
  ["google", "gemini-3-pro-preview", "medium", '"thinkingLevel":"high"'],
  ["google", "gemini-flash-latest", "max", '"thinkingLevel":"high"'],
  ["google", "gemini-4-neon", "max", '"thinkingLevel":"xhigh"'],
  ["google", "gemini-2.0-flash", "high", null],
] as const)("%s asks %s for effort %s as %s", async (name, model, effort, expected) => {
  const { body } = await (await connect(name)).ask(TOOL_TURN[name], { prompt: { model, effort } });
  if (expected) expect(body).toContain(expected);
  else expect(body).not.toMatch(/reasoning|thinking|cache_control/);
});

it.each([
  [
    "openai",
    [...message("Half"), responseEnd("incomplete", { incomplete_details: { reason: "max_output_tokens" } })],
    "max_tokens",
    undefined,
  ],
  [
    "openai",
    [responseEnd("incomplete", { incomplete_details: { reason: "content_filter" } })],
    "refusal",
    "content_filter",
  ],
  ["openai", [...message("I cannot.", "refusal"), responseEnd()], "refusal", "I cannot."],
  ["openai", [...message("Done."), responseEnd()], "end_turn", undefined],
  ["openai-compatible", [callDelta(0, "a", '{"comm'), ...chatEnd("length")], "max_tokens", undefined],
  ["openai-compatible", [callDelta(0, "a", ""), ...chatEnd("model_length")], "max_tokens", undefined],
  ["openai-compatible", [callDelta(0, "a", ""), ...chatEnd("max_tokens")], "max_tokens", undefined],
  ["openai-compatible", [delta({ refusal: "I cannot." }), ...chatEnd("stop")], "refusal", "I cannot."],
  ["openai-compatible", [delta({ content: "Done." }, "stop"), "[DONE]"], "end_turn", undefined],
  ["openrouter", chatEnd("content_filter"), "refusal", "content_filter"],
  [
    "openrouter",
    [delta({}, "length"), { error: { code: 400, message: "Token limit reached" } }, "[DONE]"],
    "max_tokens",
    undefined,
  ],
  ["google", [candidate([], "MALFORMED_FUNCTION_CALL")], "invalid_tool_call", undefined],
  ["google", [candidate([{ text: "Half" }], "MAX_TOKENS")], "max_tokens", undefined],
  ["google", [candidate([], "RECITATION")], "refusal", "RECITATION"],
  ["google", [{ promptFeedback: { blockReason: "PROHIBITED_CONTENT" } }], "refusal", "PROHIBITED_CONTENT"],
] as const)("%s names why a reply stopped (%#)", async (name, events, stopReason, why) => {
  const { reply } = await (await connect(name)).ask([...events]);
  expect([reply?.stopReason, reply?.refusal]).toEqual([stopReason, why]);
});

it.each([
  [
    "openai",
    refusal(429, { message: "You exceeded your current quota", code: "insufficient_quota" }),
    { cause: "billing" },
  ],
  [
    "openai",
    [
      {
        type: "error",
        sequence_number: 1,
        error: { type: "invalid_request_error", code: "context_length_exceeded", message: "Too much." },
      },
    ],
    { action: "overflow" },
  ],
  [
    "openai",
    [...message("Half"), responseEnd("failed", { error: { code: "server_error", message: "Oops." } })],
    { action: "retry" },
  ],
  [
    "openai",
    [responseEnd("failed", { error: { code: "invalid_image", message: "Bad image." } })],
    { action: "restart" },
  ],
  [
    "openai-compatible",
    refusal(400, {
      code: 400,
      type: "exceed_context_size_error",
      message: "the request exceeds the available context size",
      n_ctx: 8192,
    }),
    { action: "overflow", contextTokens: 8192 },
  ],
  [
    "openai-compatible",
    Response.json(
      { object: "error", message: "This model's maximum context length is 4096 tokens." },
      { status: 400 },
    ),
    { contextTokens: 4096 },
  ],
  ["openai-compatible", refusal(400, { message: "gemma does not support tools" }), { cause: "tools" }],
  [
    "openrouter",
    [delta({ content: "Half" }), { ...delta({}, "error"), error: { code: 429, message: "Slow down." } }],
    { cause: "rate-limit" },
  ],
  ["openrouter", [delta({ content: "Half" }), ...chatEnd("error")], { cause: "outage" }],
  [
    "openrouter",
    refusal(400, {
      message: "Provider returned error",
      metadata: { raw: '{"error":{"message":"prompt is too long"}}' },
    }),
    { action: "overflow" },
  ],
  [
    "google",
    refusal(400, {
      code: 400,
      message: "No.",
      status: "INVALID_ARGUMENT",
      details: [{ reason: "API_KEY_INVALID" }],
    }),
    { cause: "key" },
  ],
  [
    "google",
    refusal(429, {
      code: 429,
      message: "Quota.",
      status: "RESOURCE_EXHAUSTED",
      details: [{ retryDelay: "34.4s" }],
    }),
    { cause: "rate-limit", retryAfterMs: 34_400 },
  ],
  [
    "google",
    refusal(429, {
      code: 429,
      message: "Quota.",
      details: [{ violations: [{ quotaId: "GenerateRequestsPerDayPerProjectPerModel" }] }],
    }),
    { cause: "billing" },
  ],
  [
    "google",
    [candidate([{ text: "Half" }]), { error: { code: 503, message: "Overloaded.", status: "UNAVAILABLE" } }],
    { cause: "outage" },
  ],
] as const)("%s reads an error (%#), and closes the connection", async (name, answer, expected) => {
  const { error, signal } = await (
    await connect(name)
  ).ask(answer instanceof Response ? answer : [...answer]);
  expect(error).toMatchObject(expected);
  expect(signal?.aborted).toBe(true);
});

describe.each(CHAT)("the tool calls of %s", (name) => {
  it("run when ids are missing or repeated, arguments are empty or encoded twice, and the end is a plain stop", async () => {
    const calls = [
      callDelta(0, undefined, ""),
      callDelta(1, "x", '"{\\"a\\":1}"'),
      callDelta(2, "x", '{"a":"\\ud83d"}'),
    ];
    const { reply } = await (
      await connect(name)
    ).ask([delta({ content: "\n\n" }), ...calls, ...chatEnd("stop")]);
    expect(reply).toMatchObject({
      stopReason: "tool_use",
      content: [{ input: {} }, { input: { a: 1 } }, { input: { a: "\ufffd" } }],
    });
    expect(new Set(reply?.content.map((block) => "id" in block && block.id)).size).toBe(3);
  });

  it.each([
    [[callDelta(0, "a", '{"command":')]],
    [[callDelta(0, "a", "[1]")]],
    [[callDelta(0, "a", "{}", null)]],
    [[]],
  ])("do not run when one is broken (%#)", async (calls) => {
    const { reply } = await (await connect(name)).ask([...calls, ...chatEnd("tool_calls")]);
    expect(reply?.stopReason).toBe("invalid_tool_call");
  });
});

it("sends reasoning back in the field that it came in, and a gateway's Gemini signature with its call", async () => {
  const { ask } = await connect("openai-compatible");
  const signed = { extra_content: { google: { thought_signature: "SEALED" } } };
  const call = { index: 0, id: "call_1", function: { name: "shell", arguments: "{}" }, ...signed };
  const { reply } = await ask([
    delta({ reasoning: "Hm." }),
    delta({ tool_calls: [call] }),
    ...chatEnd("stop"),
  ]);
  const { json, body } = await ask([], { messages: after(reply) });
  expect(json.messages).toMatchObject([{}, {}, { reasoning: "Hm.", tool_calls: [signed] }, {}]);
  expect(body).not.toContain("reasoning_content");
});

it("passes over a gateway's ping, takes usage that comes alone, and fails on an event that is not JSON", async () => {
  const { ask } = await connect("openai-compatible");
  const events = [delta({ content: "Done." }, "stop"), { usage: { prompt_tokens: 9, completion_tokens: 2 } }];
  expect(await ask([{ type: "ping" }, ...events])).toMatchObject({
    reply: { stopReason: "end_turn" },
    usage: { input: 9, output: 2 },
  });
  expect((await ask(['{"choices":[{"del', ...events])).error?.action).toBe("retry");
});

it("sends OpenAI reasoning that has no summary, and none that nothing follows", async () => {
  const { ask } = await connect("openai");
  const reasoning = (id: string) =>
    (["added", "done"] as const).map((stage) =>
      item(stage, 0, { type: "reasoning", id, encrypted_content: id }),
    );
  const { reply } = await ask([
    ...reasoning("rs_1"),
    ...message("Half"),
    ...reasoning("rs_2"),
    responseEnd(),
  ]);
  const { body } = await ask([], { messages: after(reply) });
  expect(body).toContain('{"type":"reasoning","id":"rs_1","encrypted_content":"rs_1","summary":[]}');
  expect(body).not.toContain("rs_2");
});

it("takes OpenRouter's own cost, and keeps cache writes out of the input", async () => {
  const { ask } = await connect("openrouter");
  const counts = {
    prompt_tokens_details: { cached_tokens: 60, cache_write_tokens: 30 },
    cost: 0.25,
    cost_details: { upstream_inference_cost: 5 },
  };
  expect((await ask(chatEnd("stop", counts))).usage).toEqual({
    input: 10,
    cacheRead: 60,
    cacheWrite: 30,
    output: 20,
    usd: 0.25,
  });
  expect((await ask(chatEnd("stop", { ...counts, is_byok: true }))).usage.usd).toBe(5.25);
});

it("shows an older Gemini a result's image in a message of its own, and no Gemini a GIF", async () => {
  const { ask } = await connect("google");
  const { reply } = await ask(TOOL_TURN.google);
  const { json } = await ask([], { messages: after(reply, PNG), prompt: { model: "gemini-2.5-pro" } });
  expect(json.contents).toMatchObject([
    {},
    {},
    { parts: [{ functionResponse: {} }] },
    { parts: [{}, { inlineData: {} }] },
  ]);
  const { body } = await ask([], { messages: after(reply, { ...PNG, mediaType: "image/gif" }) });
  expect(body).toContain("cannot see a GIF");
  expect(body).not.toContain(PNG.base64);
});

it("does not let Google's library continue a reply by itself", async () => {
  const { ask, sent } = await connect("google");
  const content = { parts: [{ text: "Half" }] };
  const { reply } = await ask([
    { candidates: [{ content, finishReason: "CONTINUATION", continuationToken: "more" }] },
  ]);
  expect([reply?.stopReason, sent.length]).toEqual(["max_tokens", 1]);
});

it("reads OpenAI's rate limits", () => {
  vi.spyOn(Date, "now").mockReturnValue(1000);
  const headers = {
    "x-ratelimit-limit-tokens": "900",
    "x-ratelimit-remaining-tokens": "5",
    "x-ratelimit-reset-tokens": "1m2.5s20ms",
  };
  expect(ADAPTED.openai.rateLimitsIn(new Headers(headers))).toEqual([
    { name: "tokens", limit: 900, remaining: 5, resetAt: 63_520 },
  ]);
});

describe("a local server's window", () => {
  const loaded = (window: number) => () => ({ models: [{ name: "qwen3:latest", context_length: window }] });
  const shown = (parameters: string) => () => ({
    parameters,
    model_info: { "qwen3.context_length": 40_960 },
  });
  const describeWith = async (paths: Record<string, () => unknown>) =>
    (await connect("openai-compatible", {}, paths)).api.describe?.("qwen3", new AbortController().signal);
  const counting = (tokens: number) =>
    [callDelta(0, "call_1", "{}"), ...chatEnd("tool_calls", { prompt_tokens: tokens })].map((event) =>
      typeof event === "string" ? event : { ...event, system_fingerprint: "fp_ollama" },
    );

  it.each([
    [
      {
        "/v1/models": () => ({
          data: [
            { id: "other", max_model_len: 1 },
            { id: "qwen3", max_model_len: 8192 },
          ],
        }),
      },
    ],
    [{ "/props": () => ({ default_generation_settings: { n_ctx: 8192 } }) }],
    [{ "/api/ps": loaded(8192), "/api/show": shown("") }],
    [{ "/api/show": shown("top_k 20\nnum_ctx    8192") }],
  ])("is asked for (%#)", async (paths) => {
    expect(await describeWith(paths)).toEqual({ contextTokens: 8192 });
  });

  it("is the one that Ollama loads the model with, and never the one that it was trained for", async () => {
    let ps = (): unknown => ({ models: [] });
    const load = () => ((ps = loaded(4096)), {});
    expect(await describeWith({ "/api/ps": () => ps(), "/api/show": shown("") })).toBeNull();
    expect(
      await describeWith({ "/api/ps": () => ps(), "/api/show": shown(""), "/api/generate": load }),
    ).toEqual({ contextTokens: 4096 });
  });

  it("fails a reply to a prompt that Ollama cut", async () => {
    const { ask } = await connect("openai-compatible", {}, { "/api/ps": loaded(4096) });
    const { reply } = await ask(counting(3500));
    const overflow = { error: { action: "overflow", contextTokens: 4096 }, billed: true };
    expect((await ask(counting(3520), { messages: after(reply) })).error).toBeUndefined();
    // Half of the tokens are gone; then only the oldest message; then the reply itself outgrows the window.
    expect(await ask(counting(2050), { messages: after(reply) })).toMatchObject(overflow);
    expect(
      await ask(counting(4000), { messages: after(reply, undefined, "value ".repeat(400)) }),
    ).toMatchObject(overflow);
    expect(await ask(counting(4000), { messages: after(reply, undefined, "7".repeat(700)) })).toMatchObject(
      overflow,
    );
    expect(await ask(counting(4090), { messages: after(reply) })).toMatchObject(overflow);
  });

  it("fails one behind a gateway, whose count is less than the prompt's words", async () => {
    const { ask } = await connect("openai-compatible");
    const messages = [user("longer ".repeat(3000))];
    expect((await ask(chatEnd("stop", { prompt_tokens: 3010 }), { messages })).error).toBeUndefined();
    const { error } = await ask(chatEnd("stop", { prompt_tokens: 2050 }), { messages });
    expect(error?.reason).toContain("read only 2050 tokens");
  });

  it("needs an address", async () => {
    await expect(connect("openai-compatible", { baseUrl: null })).rejects.toThrow(
      "OPENAI_COMPATIBLE_BASE_URL",
    );
  });
});
