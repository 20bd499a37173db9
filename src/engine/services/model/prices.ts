import type Anthropic from "@anthropic-ai/sdk";
import type { Bill, Price } from "../../../protocol/values.ts";

/** `above` is the price of a whole request whose prompt is longer than `tokens`. */
const LIST_PRICES: Record<string, Price & { above?: { tokens: number; price: Price } }> = {
  "claude-opus-5-6": { input: 4, output: 20, cacheRead: 0.2, cacheWrite: 5 },
  "claude-sonnet-5-6": { input: 2, output: 10, cacheRead: 0.1, cacheWrite: 2.5 },
  "claude-fable-5-2": { input: 8, output: 40, cacheRead: 0.2, cacheWrite: 10 },
  "claude-haiku-5-5": {
    ...{ input: 0.1, output: 0.5, cacheRead: 0.01, cacheWrite: 0.125 },
    above: { tokens: 100_000, price: { input: 0.5, output: 2.5, cacheRead: 0.05, cacheWrite: 0.625 } },
  },
};

const USD_PER_WEB_SEARCH = 0.01;

export function pricedModels(configured: Record<string, Price>): string[] {
  return Object.keys({ ...LIST_PRICES, ...configured });
}

export function priceOf(
  model: string,
  configured: Record<string, Price>,
  promptTokens = 0,
): Price | undefined {
  if (Object.hasOwn(configured, model)) return configured[model];
  const listed = Object.hasOwn(LIST_PRICES, model) ? LIST_PRICES[model] : undefined;
  return listed?.above && promptTokens > listed.above.tokens ? listed.above.price : listed;
}

/** Other servers leave counts out, so each is optional here. */
export function billOf(
  model: string,
  configured: Record<string, Price>,
  reported: Partial<Anthropic.Usage> | undefined,
): Bill {
  const input = countOf(reported?.input_tokens);
  const output = countOf(reported?.output_tokens);
  const cacheRead = countOf(reported?.cache_read_input_tokens);
  const cacheWrite = countOf(reported?.cache_creation_input_tokens);
  const tokens = { input, cacheRead, cacheWrite, output };
  const price = priceOf(model, configured, input + cacheRead + cacheWrite);
  if (!price) return { ...tokens, usd: null, savedUsd: 0 };
  const searches = countOf(reported?.server_tool_use?.web_search_requests);
  const cached = cacheRead * price.cacheRead + cacheWrite * price.cacheWrite;
  return {
    ...tokens,
    usd: (input * price.input + cached + output * price.output) / 1e6 + searches * USD_PER_WEB_SEARCH,
    savedUsd: ((cacheRead + cacheWrite) * price.input - cached) / 1e6,
  };
}

/** A count below zero would give money back to the budget. */
function countOf(reported: number | null | undefined): number {
  return Math.max(0, Number(reported) || 0);
}
