import { expect, onTestFinished, test } from "vitest";
import { SYSTEM_CLOCK } from "../../src/engine/base/clock.ts";
import { billOf } from "../../src/engine/services/model/cost.ts";
import { Models } from "../../src/engine/services/model/models.ts";
import { PROVIDERS } from "../../src/protocol/providers.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { callDelta, chatEnd, connect, delta } from "./wire.ts";

test.each([
  ["abort", callDelta(0, "a", "")],
  ["insufficient_system_resource", delta({ content: "I will now" })],
])("a reply that the server gives up on (%s) is billed and asked for again", async (finish, begun) => {
  const outcome = await (await connect("openai-compatible")).ask([begun, ...chatEnd(finish)]);
  expect(outcome).toMatchObject({ reply: undefined, error: { action: "retry" }, billed: true });
  expect(outcome.error.reason).toContain(finish);
});

test.each([
  ["openrouter", "anthropic/claude-opus-5.6", { cost: 0.25 }, 0.25],
  ["openrouter", "x/y", { cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 1 } }, 1.25],
  ["openrouter", "x/y:free", { cost: 0 }, 0],
  ["openai-compatible", "qwen3", { cost: 0.25 }, 0.25],
  ["openai-compatible", "qwen3", { cost: 0 }, null],
  ["openai-compatible", "claude-opus-5-6", { cost: 0 }, (40 * 4 + 60 * 0.2 + 20 * 20) / 1e6],
])("%s's own cost for %s, %j, counts as %s", async (provider, model, cost, usd) => {
  const { usage } = await (
    await connect(provider)
  ).ask([delta({ content: "Hi." }), ...chatEnd("stop", cost)]);
  expect(billOf(provider, model, {}, usage).usd).toBe(usd);
});

test.each(["anthropic", "openai", "openai-compatible", "google", "openrouter"])(
  "a free lookup on %s doubts a wrong key or model, and not a missing route",
  async (provider) => {
    const service = await startStandIn({ provider, apiKey: "the-right-key", script: () => ({}) });
    onTestFinished(() => service.close());
    const { keys, address } = PROVIDERS[provider];
    const doubts = async (key, name, baseUrl = service.env[address]) => {
      const client = await new Models(SYSTEM_CLOCK).client(
        { provider, baseUrl },
        { idleSeconds: 60, prices: {} },
        { env: { [keys[0]]: key }, headers: {}, hidden: [] },
      );
      return client.looksUnusable(name, {
        purpose: "lookup",
        task: "t1",
        signal: new AbortController().signal,
      });
    };
    expect(await doubts("the-right-key", service.model)).toBe(false);
    expect(await doubts("a-wrong-key", service.model)).toBe(true);
    expect(await doubts("the-right-key", "unheard-of")).toBe(provider !== "openrouter");
    if (provider !== "google")
      expect(await doubts("the-right-key", service.model, `${service.url}/elsewhere`)).toBe(false);
    expect(service.requests).toEqual([]);
  },
);
