import { describe, expect, onTestFinished, test } from "vitest";
import { ANTHROPIC, BEDROCK, VERTEX } from "../../src/engine/services/model/anthropic/provider.ts";
import { httpFetch } from "../../src/engine/services/model/http-fetch.ts";
import { routeOf } from "../../src/engine/services/network/settings.ts";
import { PROVIDERS } from "../../src/protocol/providers.ts";
import { bash, httpError, rateLimited, say, spendCapped } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";

const CLIENTS = { anthropic: ANTHROPIC, bedrock: BEDROCK, vertex: VERTEX };
const TOOL = { name: "bash", description: "Runs.", input_schema: { type: "object" } };
const user = (block) => ({ role: "user", content: [block] });
const OPENING = [user({ type: "text", text: "Go." })];

async function start(name, script, { variables = {}, ...options } = {}) {
  const standIn = await startStandIn({ provider: name, script, apiKey: "good-key", ...options });
  onTestFinished(() => standIn.close());
  const provider = CLIENTS[name];
  const env = { ...standIn.env, ...variables };
  const fetch = httpFetch(routeOf({}), 60, () => undefined);
  const api = await provider.connect({ env, baseUrl: env[PROVIDERS[name].address], headers: {}, fetch });
  const ask = async ({
    model = standIn.model,
    method = "stream",
    abort = new AbortController(),
    ...rest
  } = {}) => {
    const { thinking, providerOptions, tools, outputTokens } = provider.capabilities({
      name: model,
      webSearch: true,
    });
    const system = "Work well. ".repeat(3000);
    const prompt = { model, effort: "high", system, thinking, providerOptions, tools: [TOOL, ...tools] };
    const request = { prompt, messages: OPENING, maxTokens: outputTokens.most, ...rest };
    const call = api[method](request, { signal: abort.signal, headers: {}, onStart: rest.onStart });
    const outcome = await call.result.catch((error) => ({
      ...provider.classifyError(error),
      billed: call.mayBeBilled(error),
    }));
    return { ...outcome, usage: call.usage() };
  };
  return { standIn, ask };
}

describe.each([
  ["anthropic", "claude-haiku-4-5-20251001"],
  ["bedrock", "us.anthropic.claude-haiku-4-5-20251001-v1:0"],
  ["vertex", "claude-haiku-4-5@20251001"],
])("%s", (name, older) => {
  test.each([undefined, older])("thinks, calls a tool and reads its cache (model %s)", async (model) => {
    const script = ({ turn }) =>
      turn === 0 ? { ...bash("ls é"), thinking: "Hm.", chunkBytes: 97 } : say("Done.");
    const { ask } = await start(name, script);
    const first = await ask({ model });
    expect(first).toMatchObject({ content: [{ type: "thinking" }, { input: { command: "ls é" } }] });
    const result = user({ type: "tool_result", tool_use_id: first.content[1].id, content: "a" });
    const messages = [...OPENING, { role: "assistant", content: first.content }, result];
    const second = await ask({ model, messages, cachedMessages: 1 });
    expect(second).toMatchObject({ stopReason: "end_turn", usage: { cacheRead: first.usage.cacheWrite } });
    expect(second.usage.cacheRead).toBeGreaterThan(4096);
  });

  test("has an older model summarise, and keeps its cache warm", async () => {
    const { ask } = await start(name, () => say("Done."));
    expect(await ask({ answeredBy: { model: older, effort: "low" } })).toMatchObject({
      stopReason: "end_turn",
    });
    const { usage } = await ask();
    expect((await ask({ method: "warm" })).usage).toMatchObject({ cacheRead: usage.cacheWrite, output: 0 });
  });

  test.each([
    ["an outage", httpError(529), { action: "retry", cause: "outage", billed: false }],
    ["a rate limit", rateLimited(1), { action: "retry", cause: "rate-limit", billed: false }],
    ["a spend cap", spendCapped(), { action: "stop", cause: "billing", billed: false }],
    ["an error event", { ...bash("ls"), fault: { type: "error_event" } }, { action: "retry", billed: true }],
    ["a reset", { ...bash("ls"), fault: { type: "reset" } }, { action: "retry", billed: true }],
    [
      "a missing end",
      { ...bash("ls"), fault: { type: "no_message_stop" } },
      { action: "retry", billed: true },
    ],
  ])("tells %s", async (_case, reply, expected) => {
    expect(await (await start(name, () => reply)).ask()).toMatchObject(expected);
  });

  test("gives up a stalled stream when it is aborted", async () => {
    const { ask } = await start(name, () => ({ ...bash("ls"), fault: { type: "stall" } }));
    const abort = new AbortController();
    expect(await ask({ abort, onStart: () => setImmediate(() => abort.abort()) })).toMatchObject({
      billed: true,
    });
  });

  test("names a wrong key, an unknown model and a lack of retention", async () => {
    const wrong = await start(name, () => say("No."), { variables: { [PROVIDERS[name].keys[0]]: "wrong" } });
    expect(await wrong.ask()).toMatchObject({ action: "stop", cause: "key" });
    const { ask, standIn } = await start(name, () => say("Yes."), { zeroRetention: true });
    expect(await ask({ model: `${standIn.model}x` })).toMatchObject({ action: "stop", cause: "model" });
    const { cause, reason } = await ask();
    expect(cause).toBe("retention");
    expect(await ask({ model: /--model (\S+)\.$/.exec(reason)[1] })).toMatchObject({
      stopReason: "end_turn",
    });
  });
});

test("a key without a workspace is told which variable names one", async () => {
  const askIn = async (ANTHROPIC_WORKSPACE_ID) =>
    (
      await start("anthropic", () => say("Yes."), {
        workspaceId: "w1",
        variables: { ANTHROPIC_WORKSPACE_ID },
      })
    ).ask();
  expect((await askIn("")).reason).toContain("Set ANTHROPIC_WORKSPACE_ID");
  expect(await askIn("w1")).toMatchObject({ stopReason: "end_turn" });
});
