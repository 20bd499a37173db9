// The stand-ins for other providers, through their own client libraries and with requests written by hand.
import { readFileSync } from "node:fs";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { AnthropicBedrock } from "@anthropic-ai/bedrock-sdk";
import { AnthropicVertex } from "@anthropic-ai/vertex-sdk";
import { ExternalAccountAuthorizedUserClient } from "google-auth-library";
import { describe, expect, onTestFinished, test } from "vitest";
import { messagesEncoding } from "../../src/standin/response.ts";
import { MessagesService } from "../../src/standin/service.ts";
import { bash, rateLimited } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { connect, filler, params, tool } from "./harness.ts";

const KEY = "the-good-key";
const REPLY = { thinking: "Où chercher ?", ...bash("ls 🏁", "Looking."), noisy: true, chunkBytes: 97 };

async function start(provider, script = () => REPLY, options = {}) {
  const standIn = await startStandIn({ provider, script, apiKey: KEY, ...options });
  onTestFinished(() => standIn.close());
  return standIn;
}

const LIBRARIES = {
  openai: ({ url, model }, apiKey) => createOpenAI({ baseURL: `${url}/v1`, apiKey }).responses(model),
  "openai-compatible": ({ url, model }, apiKey) =>
    createOpenAICompatible({ name: "local", baseURL: `${url}/v1`, apiKey, includeUsage: true })(model),
  openrouter: ({ url, model }, apiKey) =>
    createOpenAICompatible({ name: "openrouter", baseURL: `${url}/api/v1`, apiKey, includeUsage: true })(
      model,
    ),
  google: ({ url, model }, apiKey) => createGoogleGenerativeAI({ baseURL: `${url}/v1beta`, apiKey })(model),
};

describe.each(Object.keys(LIBRARIES))("%s", (provider) => {
  async function read(standIn, key = KEY) {
    const { stream } = await LIBRARIES[provider](standIn, key).doStream({
      prompt: [{ role: "user", content: [{ type: "text", text: filler(5000) }] }],
      providerOptions: {
        openai: { store: false, reasoningSummary: "auto" },
        google: { thinkingConfig: { includeThoughts: true } },
        openrouter: { cache_control: { type: "ephemeral" } },
      },
    });
    const parts = [];
    for await (const part of stream) parts.push(part);
    const all = (type) => parts.filter((part) => part.type === type);
    return {
      all,
      joined: (type) =>
        all(type)
          .map(({ delta }) => delta)
          .join(""),
    };
  }

  test("its library reads reasoning, text, a call and the cached tokens", async () => {
    const standIn = await start(provider);
    await read(standIn);
    const { all, joined } = await read(standIn);
    expect(all("error")).toEqual([]);
    expect([joined("reasoning-delta"), joined("text-delta")]).toEqual(["Où chercher ?", "Looking."]);
    expect(all("tool-call")).toMatchObject([{ toolName: "bash", input: '{"command":"ls 🏁"}' }]);
    const cacheRead = { openai: 4992, "openai-compatible": 4992, openrouter: 5000, google: 4096 }[provider];
    const { usage } = standIn.requests[1];
    expect(usage).toMatchObject({ cache_read_input_tokens: cacheRead, input_tokens: 5000 - cacheRead });
    expect(all("finish")).toMatchObject([
      {
        finishReason: { unified: "tool-calls" },
        usage: { inputTokens: { total: 5000, cacheRead }, outputTokens: { total: usage.output_tokens } },
      },
    ]);
  });

  test("a wrong key and a rate limit come in its own form", async () => {
    const standIn = await start(provider, () => rateLimited(7));
    await expect(read(standIn, "wrong")).rejects.toMatchObject({
      statusCode: provider === "google" ? 400 : 401,
    });
    const error = await read(standIn).catch((thrown) => thrown);
    expect(error.statusCode).toBe(429);
    if (provider === "google") expect(error.responseBody).toContain('"retryDelay":"7s"');
    else expect(error.responseHeaders["retry-after"]).toBe("7");
  });
});

describe("what is refused", () => {
  const PATHS = {
    openai: "/v1/responses",
    "openai-compatible": "/v1/chat/completions",
    openrouter: "/api/v1/chat/completions",
    google: "/v1beta/models/gemini-3.1-pro-preview:generateContent",
  };

  async function talkTo(provider, options) {
    const standIn = await start(provider, () => bash("ls"), options);
    const post = (fields) =>
      fetch(standIn.url + PATHS[provider], {
        method: "POST",
        headers: { authorization: `Bearer ${KEY}`, "x-goog-api-key": KEY },
        body: JSON.stringify({ model: provider === "google" ? undefined : standIn.model, ...fields }),
      }).then((response) => response.json());
    return { post, refusal: (fields) => post(fields).then(() => standIn.requests.at(-1).refusal) };
  }
  const hello = { role: "user", content: "Hello" };

  test("by the Responses API", async () => {
    const { post, refusal } = await talkTo("openai");
    const first = { store: false, include: ["reasoning.encrypted_content"], input: [hello] };
    const [reasoning, call] = (await post(first)).output;
    const [stranger] = (await post(first)).output;
    const result = { type: "function_call_output", call_id: call.call_id, output: "ok" };
    const withItems = (...items) => refusal({ ...first, input: [hello, ...items] });
    const altered = reasoning.encrypted_content.replace(/^(.{20})./, "$1!");

    expect(await withItems(reasoning, call, result)).toBeNull();
    expect(await withItems(reasoning, call)).toMatch("No tool output found");
    expect(await withItems(result)).toMatch("No tool call found");
    expect(await withItems(reasoning, hello)).toMatch("required following item");
    expect(await withItems(stranger, call, result)).toMatch("required following item");
    expect(await withItems({ ...reasoning, encrypted_content: altered }, call, result)).toMatch(
      "not be verified",
    );
    expect(await withItems({ type: "item_reference", id: reasoning.id })).toMatch("not persisted");
    expect(await refusal({ ...first, temperature: 0 })).toMatch("'temperature' is not supported");
    const loose = { type: "function", name: "f", strict: true, parameters: { type: "object" } };
    expect(await refusal({ ...first, tools: [loose] })).toMatch("additionalProperties");
  });

  test("by Chat Completions", async () => {
    const { post, refusal } = await talkTo("openai-compatible", { contextWindow: 32_768 });
    const { message } = (await post({ messages: [hello] })).choices[0];
    const result = { role: "tool", tool_call_id: message.tool_calls[0].id, content: "ok" };
    const withMessages = (...messages) => refusal({ messages: [hello, ...messages] });
    const image = { type: "image_url", image_url: { url: "data:image/png;base64,iVBORw0K" } };

    expect(await withMessages(message, result)).toBeNull();
    expect(await withMessages(message, hello, result)).toMatch("must be followed by tool messages");
    expect(await withMessages({ ...message, reasoning_content: undefined }, result)).toMatch(
      "reasoning_content",
    );
    expect(await withMessages(message, { ...result, content: [image] })).toMatch("only allowed for messages");
    expect(await refusal({ messages: [hello], max_tokens: 32_766 })).toBeNull();
    expect(await refusal({ messages: [hello], max_tokens: 32_767 })).toMatch(
      "maximum context length is 32768",
    );
  });

  test.each(["anthropic/claude-sonnet-5.6", "google/gemini-3.1-pro-preview"])(
    "by OpenRouter for %s",
    async (model) => {
      const { post, refusal } = await talkTo("openrouter");
      const { message } = (await post({ model, messages: [hello] })).choices[0];
      const result = { role: "tool", tool_call_id: message.tool_calls[0].id, content: "ok" };
      const reasoning_details = message.reasoning_details.map((detail) => ({
        ...detail,
        text: "Other",
        data: "AAAA",
      }));

      expect(await refusal({ model, messages: [hello, message, result] })).toBeNull();
      expect(await refusal({ model, messages: [hello, { ...message, reasoning_details }, result] })).toMatch(
        "Invalid",
      );
    },
  );

  test("by Gemini", async () => {
    const { post, refusal } = await talkTo("google");
    const asked = { role: "user", parts: [{ text: "Hello" }] };
    const { content } = (await post({ contents: [asked] })).candidates[0];
    const response = { functionResponse: { name: "bash", response: { output: "ok" } } };
    const answered = { role: "user", parts: [response] };
    const signedWith = (thoughtSignature) => ({
      ...content,
      parts: [{ ...content.parts[0], thoughtSignature }],
    });
    const withContents = (...contents) => refusal({ contents: [asked, ...contents] });

    expect(await withContents(content, answered)).toBeNull();
    expect(await withContents(signedWith(undefined), answered)).toMatch("missing a thought_signature");
    expect(await withContents(signedWith(undefined), answered, asked)).toBeNull();
    expect(await withContents(signedWith("AAAA"), answered)).toMatch("Corrupted");
    expect(await withContents(content, { ...answered, parts: [response, response] })).toMatch(
      "number of function",
    );
    const functionDeclarations = [{ name: "f", parameters: { type: "object", additionalProperties: false } }];
    expect(await refusal({ contents: [asked], tools: [{ functionDeclarations }] })).toMatch(
      "additionalProperties",
    );
  });
});

describe("Claude on a cloud", () => {
  const bedrock = ({ url, env }, credentials = {}) =>
    new AnthropicBedrock({
      ...{ baseURL: url, awsRegion: env.AWS_REGION, apiKey: null, maxRetries: 0 },
      ...{ awsAccessKey: env.AWS_ACCESS_KEY_ID, awsSecretKey: KEY, ...credentials },
    });
  function vertex({ env }, credentials = {}) {
    const file = JSON.parse(readFileSync(env.GOOGLE_APPLICATION_CREDENTIALS, "utf8"));
    return new AnthropicVertex({
      ...{
        baseURL: env.ANTHROPIC_VERTEX_BASE_URL,
        region: "global",
        projectId: env.ANTHROPIC_VERTEX_PROJECT_ID,
      },
      ...{ authClient: new ExternalAccountAuthorizedUserClient({ ...file, ...credentials }), maxRetries: 0 },
    });
  }
  const ask = (client, model, fields = {}) =>
    client.messages.stream(params({ model, ...fields })).finalMessage();

  test.each([
    ["bedrock", (standIn) => bedrock(standIn)],
    ["bedrock", (standIn) => bedrock(standIn, { apiKey: KEY })],
    ["vertex", (standIn) => vertex(standIn)],
  ])("%s streams a reply to its own client", async (provider, clientOf) => {
    const standIn = await start(provider);
    const { content } = await ask(clientOf(standIn), standIn.model);
    expect(content).toMatchObject([
      { type: "thinking" },
      { text: "Looking." },
      { input: { command: "ls 🏁" } },
    ]);
    await expect(ask(clientOf(standIn), standIn.model, { diagnostics: {} })).rejects.toThrow("diagnostics");
  });

  test("Bedrock checks the signature, and has errors inside its stream", async () => {
    const standIn = await start("bedrock", () => ({ ...REPLY, fault: { type: "error_event" } }));
    const model = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
    await expect(ask(bedrock(standIn, { awsSecretKey: "wrong" }), model)).rejects.toThrow(/403.*signature/);
    await expect(ask(bedrock(standIn), model)).rejects.toThrow("serviceUnavailableException");
  });

  test("Vertex grants no token for a wrong credential", async () => {
    const standIn = await start("vertex");
    await expect(ask(vertex(standIn, { refresh_token: "wrong" }), standIn.model)).rejects.toThrow("OAuth");
    expect(standIn.requests).toMatchObject([{ path: "/token", status: 400 }]);
  });
});

describe("the Messages API", () => {
  test("wants a workspace with a key that has none", async () => {
    const { create } = await connect({ workspaceId: "wrkspc_1" });
    await expect(create()).rejects.toThrow("anthropic-workspace-id is required");
    await expect(create({}, { "anthropic-workspace-id": "wrkspc_1" })).resolves.toBeDefined();
  });

  test("has older models, which think only on a budget", async () => {
    const { create } = await connect();
    const older = (fields) => create({ model: "claude-sonnet-4-5", max_tokens: 2000, ...fields });
    await expect(older({ thinking: { type: "adaptive" } })).rejects.toThrow(
      "adaptive thinking is not supported",
    );
    await expect(older({ output_config: { effort: "low" } })).rejects.toThrow("effort");
    expect((await older()).content).toMatchObject([{ type: "text" }]);
    expect((await older({ thinking: { type: "enabled", budget_tokens: 1024 } })).content).toHaveLength(2);
  });

  test("refuses Opus without data retention, and output that a small window cannot hold", async () => {
    const { create } = await connect({ zeroRetention: true, contextWindow: 1000, reservesOutput: true });
    await expect(create()).rejects.toThrow("data retention");
    await expect(create({ model: "claude-sonnet-5-6" })).rejects.toThrow("maximum context length is 1000");
    await expect(create({ model: "claude-sonnet-5-6", max_tokens: 998 })).resolves.toBeDefined();
  });

  test.each([false, true])(
    "with eager_input_streaming %s, holds a call's input back or not",
    async (eager) => {
      const script = () => ({ calls: [{ name: "write", input: { text: filler(30) } }] });
      const { client } = await connect({ script, paceMs: 1, buffersToolInput: true });
      const service = new MessagesService({ script, buffersToolInput: true });
      const request = params({ tools: [tool("write", { eager_input_streaming: eager })], stream: true });
      const frames = messagesEncoding(
        await service.create(request, {}, new AbortController().signal),
      ).frames();
      const paces = frames.filter(({ data }) => data.includes("input_json_delta")).map(({ paces }) => paces);
      expect(paces).toEqual(eager ? Array(12).fill(1) : [12, ...Array(11).fill(0)]);
      expect((await client.messages.stream(request).finalMessage()).content[1].input).toEqual({
        text: filler(30),
      });
    },
  );
});
