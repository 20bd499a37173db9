// Prices and limits of models: the config, then pitwall's own table, then @pydantic/genai-prices.
// A provider that is undefined is Anthropic, as in a binding.
import type { PriceCalculation } from "@pydantic/genai-prices";
import type { Price } from "../../../protocol/values.ts";

export interface Limits {
  contextTokens?: number;
  outputTokens?: number;
}

export interface ClaudeModel extends Required<Limits> {
  price: Price;
  /** The price of a whole request whose prompt is longer than `tokens`. */
  above?: { tokens: number; price: Price };
  /** Models before 4.6 think within a budget of tokens, and the oldest not at all. */
  thinking: "adaptive" | "budget" | "none";
  efforts: readonly string[];
}

const EFFORTS = ["low", "medium", "high", "xhigh", "max"];
const CURRENT = {
  contextTokens: 1_000_000,
  outputTokens: 128_000,
  thinking: "adaptive",
  efforts: EFFORTS,
} as const;
const V4_6 = { ...CURRENT, efforts: EFFORTS.filter((effort) => effort !== "xhigh") };
const V4 = { contextTokens: 200_000, outputTokens: 64_000, thinking: "budget", efforts: [] } as const;

const usd = (input: number, output: number, cacheRead: number): Price => ({
  input,
  output,
  cacheRead,
  cacheWrite: input * 1.25,
});

/** The newest of each family, which are the ones to offer. */
const LATEST: Record<string, ClaudeModel> = {
  "claude-opus-5-6": { ...CURRENT, price: usd(4, 20, 0.2) },
  "claude-sonnet-5-6": { ...CURRENT, price: usd(2, 10, 0.1) },
  "claude-fable-5-2": { ...CURRENT, price: usd(8, 40, 0.2) },
  "claude-haiku-5-5": {
    ...CURRENT,
    price: usd(0.1, 0.5, 0.01),
    above: { tokens: 100_000, price: usd(0.5, 2.5, 0.05) },
  },
};

const CLAUDE = new Map<string, ClaudeModel>(
  Object.entries({
    ...LATEST,
    "claude-fable-5-1": { ...CURRENT, price: usd(10, 50, 0.25) },
    "claude-fable-5": { ...CURRENT, price: usd(10, 50, 1) },
    "claude-mythos-5": { ...CURRENT, price: usd(10, 50, 1) },
    "claude-opus-5-5": { ...CURRENT, price: usd(4, 20, 0.2) },
    "claude-opus-5": { ...CURRENT, price: usd(5, 25, 0.5) },
    "claude-opus-4-8": { ...CURRENT, price: usd(5, 25, 0.5) },
    "claude-opus-4-7": { ...CURRENT, price: usd(5, 25, 0.5) },
    "claude-opus-4-6": { ...V4_6, price: usd(5, 25, 0.5) },
    "claude-opus-4-5": { ...V4, efforts: EFFORTS.slice(0, 3), price: usd(5, 25, 0.5) },
    "claude-opus-4-1": { ...V4, outputTokens: 32_000, price: usd(15, 75, 1.5) },
    "claude-opus-4": { ...V4, outputTokens: 32_000, price: usd(15, 75, 1.5) },
    "claude-sonnet-5-5": { ...CURRENT, price: usd(2, 10, 0.1) },
    "claude-sonnet-5": { ...CURRENT, price: usd(2, 10, 0.2) },
    "claude-sonnet-4-6": { ...V4_6, outputTokens: 64_000, price: usd(3, 15, 0.3) },
    "claude-sonnet-4-5": {
      ...V4,
      price: usd(3, 15, 0.3),
      above: { tokens: 200_000, price: usd(6, 22.5, 0.6) },
    },
    "claude-sonnet-4": { ...V4, price: usd(3, 15, 0.3) },
    "claude-3-7-sonnet": { ...V4, price: usd(3, 15, 0.3) },
    "claude-haiku-4-5": { ...V4, price: usd(1, 5, 0.1) },
    "claude-3-5-haiku": { ...V4, outputTokens: 8192, thinking: "none", price: usd(0.8, 4, 0.08) },
  } satisfies Record<string, ClaudeModel>),
);

/** From Claude 4.5 on, Bedrock charges this much more for an id that keeps requests in a region. */
const REGIONAL_PREMIUM = 1.1;
const WITHOUT_PREMIUM = /global\.anthropic\.|claude-3-|-4-(1-)?2025/;

const VENDORS: Record<string, string> = {
  openai: "openai",
  openrouter: "openrouter",
  google: "google",
  bedrock: "aws",
  vertex: "google",
};

/** Only their makers serve these, so a gateway pays the list price. Any other name may be a model on a local server. */
const HOSTED_ONLY = /^(?:[\w-]+\/)?((?:claude|gpt-\d|o\d\b|gemini|grok|deepseek-(?:chat|reasoner))[\w.-]*)$/;

const lookedUp = new Map<string, PriceCalculation | null>();

/** By any of its names: `claude-haiku-4-5-20251001`, `us.anthropic.claude-…-v1:0`, `claude-…@20251001`, `anthropic/claude-haiku-4.5`. */
export function claudeModel(model: string): ClaudeModel | undefined {
  const name = /(?:^|[./])(claude-[\w.-]+?)(?:-0|-latest|[-@]\d{8})?(?:-v\d(?::\d)?)?$/.exec(model)?.[1];
  return CLAUDE.get(name?.replace(".", "-") ?? "");
}

export function pricedModels(configured: Record<string, Price>): string[] {
  return Object.keys({ ...LATEST, ...configured });
}

/** Dollars per million tokens, for a request whose prompt has this many. */
export function priceOf(
  provider: string | undefined,
  model: string,
  configured: Record<string, Price>,
  promptTokens = 0,
): Price | undefined {
  if (Object.hasOwn(configured, model)) return configured[model];
  const claude = claudeModel(model);
  if (claude) {
    const price = claude.above && promptTokens > claude.above.tokens ? claude.above.price : claude.price;
    const isRegional = provider === "bedrock" && !WITHOUT_PREMIUM.test(model);
    return isRegional ? scaled(price, REGIONAL_PREMIUM) : price;
  }
  const listed = lookUp(provider, model)?.model_price;
  if (!listed) return undefined;
  const rate = (kind: string): number | undefined => {
    const value = listed[`${kind}_mtok`];
    if (typeof value !== "object") return value;
    return value.tiers.findLast(({ start }) => promptTokens > start)?.price ?? value.base;
  };
  const input = rate("input");
  // A free model lists no prices at all. Others without this one are not paid by the token.
  if (input === undefined) return Object.keys(listed).length === 0 ? usd(0, 0, 0) : undefined;
  return {
    input,
    output: rate("output") ?? 0,
    cacheRead: rate("cache_read") ?? input,
    cacheWrite: rate("cache_write") ?? input,
  };
}

export function limitsOf(provider: string | undefined, model: string): Limits {
  const claude = claudeModel(model);
  if (claude) return { contextTokens: claude.contextTokens, outputTokens: claude.outputTokens };
  const contextTokens = lookUp(provider, model)?.model.context_window;
  return contextTokens ? { contextTokens } : {};
}

function scaled({ input, output, cacheRead, cacheWrite }: Price, by: number): Price {
  return { input: input * by, output: output * by, cacheRead: cacheRead * by, cacheWrite: cacheWrite * by };
}

function lookUp(provider: string | undefined, model: string): PriceCalculation | null {
  const providerId = provider && VENDORS[provider];
  const name = providerId ? model : HOSTED_ONLY.exec(model)?.[1];
  if (!name) return null;
  const key = `${providerId ?? ""} ${name}`;
  if (!lookedUp.has(key)) {
    // A bundle of its own, which has its data in it and fetches nothing. Bills cannot wait for an `import()`.
    // eslint-disable-next-line @typescript-eslint/no-require-imports
    const { calcPrice } = require("@pydantic/genai-prices") as typeof import("@pydantic/genai-prices");
    lookedUp.set(key, calcPrice({}, name, { providerId }));
  }
  return lookedUp.get(key) ?? null;
}
