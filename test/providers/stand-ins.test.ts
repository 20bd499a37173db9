// The adapted providers over the engine's fetch, against the strict stand-ins.
import { describe, expect, it, onTestFinished } from "vitest";
import { httpFetch } from "../../src/engine/services/model/http-fetch.ts";
import { imageBlock, type Message, toolResult } from "../../src/engine/services/model/messages.ts";
import { routeOf } from "../../src/engine/services/network/settings.ts";
import { PROVIDERS } from "../../src/protocol/providers.ts";
import { attempts, type Fault, type Reply, spendCapped } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { type Adapted, ADAPTED, KEY, SHELL, user } from "./wire.ts";

const PNG = {
  mediaType: "image/png",
  base64: "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
};
const LS = { name: "shell", input: { command: "ls é" } };
const CALLS: Reply = { thinking: "So it is, so it is.", text: "Looking.", calls: [LS, LS] };

async function start(name: Adapted, model: string, first: Reply, ...later: Reply[]) {
  const standIn = await startStandIn({ provider: name, apiKey: KEY, script: attempts(first, ...later) });
  onTestFinished(() => standIn.close());
  const provider = ADAPTED[name];
  const { env } = standIn;
  const fetch = httpFetch(routeOf({}), 30, () => undefined);
  const api = await provider.connect({ env, baseUrl: env[PROVIDERS[name].address]!, headers: {}, fetch });
  const { thinking, cacheStepTokens } = provider.capabilities({ name: model, plain: false, baseUrl: null });
  const prompt = {
    model,
    effort: "max" as const,
    system: "Be brief. ".repeat(3000),
    tools: [SHELL],
    thinking,
  };
  const send = (messages: Message[], signal = new AbortController().signal, onText?: () => void) =>
    api.stream({ prompt, messages, maxTokens: 4000, cacheKey: "prefix" }, { signal, headers: {}, onText });
  return { standIn, provider, send, cacheStepTokens };
}

describe.each([
  ["openai", "gpt-5.5"],
  ["openai-compatible", "local-reasoner"],
  ["openrouter", "anthropic/claude-opus-5.6"],
  ["openrouter", "google/gemini-3.1-pro-preview"],
  ["google", "gemini-3.1-pro-preview"],
] as const)("%s with %s", (name, model) => {
  it("holds a conversation whose every request reads the one before from the cache", async () => {
    const { standIn, send, cacheStepTokens } = await start(
      name,
      model,
      { ...CALLS, noisy: true, chunkBytes: 101 },
      CALLS,
    );
    const messages = [user("The project.", "The goal.")];
    // Claude caches a conversation with images apart, so one is there from the start.
    messages[0]?.content.push(imageBlock(PNG));
    let before = 0;
    for (let turn = 0; turn < 4; turn++) {
      const call = send(JSON.parse(JSON.stringify(messages)) as Message[]);
      const { content, stopReason } = await call.result;
      const calls = content.filter((block) => block.type === "tool_use");
      expect([stopReason, calls]).toMatchObject(["tool_use", [LS, LS]]);
      const { input = 0, cacheRead = 0, cacheWrite = 0, output } = call.usage();
      const counted = standIn.requests.at(-1)?.usage;
      expect([cacheRead, output]).toEqual([counted?.cache_read_input_tokens, counted?.output_tokens]);
      expect(input + cacheWrite).toBe(counted!.input_tokens + counted!.cache_creation_input_tokens);
      expect(cacheRead).toBeGreaterThanOrEqual(before - cacheStepTokens);
      before = input + cacheRead + cacheWrite;
      const results = calls.flatMap(({ id }) =>
        toolResult(id, "a.txt", turn === 1, turn === 0 ? PNG : undefined),
      );
      const said = turn === 1 ? user("Go on.").content : [];
      messages.push({ role: "assistant", content }, { role: "user", content: [...results, ...said] });
    }
  });

  it("tries again after each fault, and stops when the account is empty", async () => {
    const faults: Fault[] = [
      { type: "error_event" },
      { type: "error_event", after: 1 },
      { type: "reset" },
      { type: "reset", after: 0 },
      { type: "no_message_stop" },
      { type: "http", status: 529 },
      { type: "http", status: 429, retryAfter: 1 },
    ];
    const [first, ...later] = faults.map((fault) => ({ ...CALLS, fault }));
    const { provider, send } = await start(name, model, first!, ...later, spendCapped());
    const failure = () => send([user("Go.")]).result.catch((error: unknown) => provider.classifyError(error));
    for (const fault of faults)
      expect({ fault, error: await failure() }).toMatchObject({ error: { action: "retry" } });
    expect(await failure()).toMatchObject({ action: "stop", cause: "billing" });
  });

  it("gives up a stalled reply when it is interrupted, and bills it", async () => {
    const { send } = await start(name, model, { text: "Many words. ".repeat(50), fault: { type: "stall" } });
    const interrupt = new AbortController();
    const call = send([user("Go.")], interrupt.signal, () => interrupt.abort());
    const error = await call.result.catch((thrown: unknown) => thrown);
    expect(error).toBeInstanceOf(Error);
    expect(call.mayBeBilled(error)).toBe(true);
    expect(call.usage().output).toBeGreaterThan(0);
  });
});
