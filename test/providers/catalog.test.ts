import { calcPrice, findProvider } from "@pydantic/genai-prices";
import { expect, test } from "vitest";
import { claudeModel, limitsOf, priceOf } from "../../src/engine/services/model/catalog.ts";
import { billOf } from "../../src/engine/services/model/cost.ts";

test.each([
  ["anthropic", "claude-haiku-4-5-20251001", 1],
  ["anthropic", "claude-opus-4-0", 15],
  ["anthropic", "claude-opus-4-20250514", 15],
  ["bedrock", "global.anthropic.claude-opus-5-6", 4],
  ["bedrock", "eu.anthropic.claude-haiku-4-5-20251001-v1:0", 1.1],
  ["bedrock", "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1", 5.5],
  ["vertex", "claude-sonnet-4-5@20250929", 3],
  ["openrouter", "anthropic/claude-sonnet-5.6", 2],
  ["openai", "gpt-5-2025-08-07", 1.25],
  ["openai-compatible", "openai/gpt-5", 1.25],
  ["google", "gemini-2.5-pro", 1.25],
])("%s's %s has its price", (provider, model, input) => {
  expect(priceOf(provider, model, {}).input).toBeCloseTo(input);
});

test("the table agrees with the data package on each Claude model that both have", () => {
  const ids = (providerId) => findProvider({ providerId }).models.map(({ id }) => [providerId, id]);
  const both = [...ids("anthropic"), ...ids("aws")].filter(([, id]) => claudeModel(id));
  expect(both.length).toBeGreaterThan(30);
  for (const [providerId, listed] of both)
    for (const input of [1000, 150_000, 300_000]) {
      const id = listed.replace("regional.", "us.");
      const usage = {
        input_tokens: input + 30,
        cache_read_tokens: 10,
        cache_write_tokens: 20,
        output_tokens: 40,
      };
      const theirs = calcPrice(usage, id, { providerId });
      if (input > limitsOf("anthropic", id).contextTokens) continue;
      const counts = { input, cacheRead: 10, cacheWrite: 20, output: 40 };
      const ours = billOf(providerId === "aws" ? "bedrock" : providerId, id, {}, counts);
      expect.soft(ours.usd, id).toBeCloseTo(theirs.total_price, 7);
    }
});

test("a long prompt has the higher price, and the config and the service's own figure come first", () => {
  expect(priceOf("openai", "gpt-5.4", {}, 272_001)).toEqual({
    input: 5,
    output: 22.5,
    cacheRead: 0.5,
    cacheWrite: 5,
  });
  const own = { input: 1, output: 1, cacheRead: 1, cacheWrite: 1 };
  expect(priceOf("openai", "gpt-5.4", { "gpt-5.4": own })).toBe(own);
  expect(billOf("openrouter", "new/model", {}, { input: 5, usd: 0.25 }).usd).toBe(0.25);
  expect(limitsOf("openai", "gpt-5")).toEqual({ contextTokens: 400_000 });
});

test.each(["deepseek-r1", "mistral-small", "gpt-oss-20b", "gemma-3", "constructor"])(
  "%s may be on a local server, so it gets no vendor's price or window",
  (model) => {
    expect(priceOf("openai-compatible", model, {})).toBeUndefined();
    expect(limitsOf("openai-compatible", model)).toEqual({});
  },
);
