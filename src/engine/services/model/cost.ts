import { childrenOf } from "../../../protocol/plan.ts";
import { sumUsage } from "../../../protocol/reducer/task.ts";
import type { Task } from "../../../protocol/state.ts";
import type { Bill, Price } from "../../../protocol/values.ts";
import type { CostReport } from "../../../protocol/views.ts";
import type { Journal } from "../journal/journal.ts";
import type { TokenCounts } from "./provider.ts";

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

export function billOf(model: string, configured: Record<string, Price>, counts: TokenCounts): Bill {
  const input = countOf(counts.input);
  const output = countOf(counts.output);
  const cacheRead = countOf(counts.cacheRead);
  const cacheWrite = countOf(counts.cacheWrite);
  const tokens = { input, cacheRead, cacheWrite, output };
  const price = priceOf(model, configured, input + cacheRead + cacheWrite);
  if (!price) return { ...tokens, usd: null, savedUsd: 0 };
  const searches = countOf(counts.searches);
  const cached = cacheRead * price.cacheRead + cacheWrite * price.cacheWrite;
  return {
    ...tokens,
    usd: (input * price.input + cached + output * price.output) / 1e6 + searches * USD_PER_WEB_SEARCH,
    savedUsd: ((cacheRead + cacheWrite) * price.input - cached) / 1e6,
  };
}

/** What these tasks have used, with the cache misses of their subtasks too. */
export function costOf(journal: Journal, tasks: Task[]): Omit<CostReport, "task"> {
  const usage = tasks
    .map((task) => task.usage)
    .reduce(sumUsage, { input: 0, cacheRead: 0, cacheWrite: 0, output: 0, usd: 0 });
  const prompt = usage.input + usage.cacheRead + usage.cacheWrite;
  const misses = tasks
    .flatMap((task) => [task, ...childrenOf(journal.state, task)])
    .flatMap(({ id, alias }) =>
      journal
        .eventsOfType(id, "cache.missed")
        .map(({ miss, at }) => ({ task: alias, at: new Date(at).toISOString(), ...miss })),
    );
  const savedUsd = usage.usd === null ? null : tasks.reduce((sum, task) => sum + task.savedUsd, 0);
  return { usage, hitRate: prompt === 0 ? 0 : usage.cacheRead / prompt, savedUsd, misses };
}

/** A count below zero would give money back to the budget. */
function countOf(reported: unknown): number {
  return Math.max(0, Number(reported) || 0);
}
