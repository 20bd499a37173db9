import { childrenOf } from "../../../protocol/plan.ts";
import { sumUsage } from "../../../protocol/reducer/task.ts";
import type { Task } from "../../../protocol/state.ts";
import { type Bill, NO_USAGE, type Price } from "../../../protocol/values.ts";
import type { CostReport } from "../../../protocol/views.ts";
import type { Journal } from "../journal/journal.ts";
import { priceOf } from "./catalog.ts";
import type { TokenCounts } from "./provider.ts";

const USD_PER_WEB_SEARCH = 0.01;
/** A write to the cache that lasts an hour costs this many times the price of input. */
const HOUR_WRITE_FACTOR = 2;
const BYTES_PER_OUTPUT_TOKEN = 4;

/** For a reply that broke off before its final counts. */
export function withStreamedOutput(counts: TokenCounts, streamedBytes: number): TokenCounts {
  const streamed = Math.ceil(streamedBytes / BYTES_PER_OUTPUT_TOKEN);
  return { ...counts, output: Math.max(counts.output ?? 0, streamed) };
}

export function billOf(
  provider: string | undefined,
  model: string,
  configured: Record<string, Price>,
  counts: TokenCounts,
): Bill {
  const input = countOf(counts.input);
  const output = countOf(counts.output);
  const cacheRead = countOf(counts.cacheRead);
  const cacheWrite = countOf(counts.cacheWrite);
  const tokens = { input, cacheRead, cacheWrite, output };
  const price = priceOf(provider, model, configured, input + cacheRead + cacheWrite);
  // A gateway reports no cost for a model that it has no price for, and that would lift every limit.
  const isCharged = provider === "openrouter" ? counts.usd !== undefined : countOf(counts.usd) > 0;
  const charged = isCharged ? countOf(counts.usd) : null;
  if (!price) return { ...tokens, usd: charged, savedUsd: 0 };
  const searches = countOf(counts.searches);
  const hourPremium =
    countOf(counts.hourWrite) * Math.max(0, price.input * HOUR_WRITE_FACTOR - price.cacheWrite);
  const cached = cacheRead * price.cacheRead + cacheWrite * price.cacheWrite + hourPremium;
  return {
    ...tokens,
    usd:
      charged ?? (input * price.input + cached + output * price.output) / 1e6 + searches * USD_PER_WEB_SEARCH,
    savedUsd: ((cacheRead + cacheWrite) * price.input - cached) / 1e6,
  };
}

/** What these tasks have used, with the cache misses of their subtasks too. */
export function costOf(journal: Journal, tasks: Task[]): Omit<CostReport, "task"> {
  const usage = tasks.map((task) => task.usage).reduce(sumUsage, NO_USAGE);
  const prompt = usage.input + usage.cacheRead + usage.cacheWrite;
  const family = tasks.flatMap((task) => [task, ...childrenOf(journal.state, task)]);
  const misses = family.flatMap(({ id, alias }) =>
    journal
      .eventsOfType(id, "cache.missed")
      .map(({ miss, at }) => ({ task: alias, at: new Date(at).toISOString(), ...miss })),
  );
  const savedUsd = usage.usd === null ? null : tasks.reduce((sum, task) => sum + task.savedUsd, 0);
  const hitRate = prompt === 0 ? 0 : usage.cacheRead / prompt;
  return { usage, hitRate, savedUsd, misses, helpers: helperCosts(journal, family) };
}

function helperCosts(journal: Journal, tasks: Task[]): CostReport["helpers"] {
  const outcomes = tasks.flatMap(({ id }) => [
    ...journal.eventsOfType(id, "helper.replied"),
    ...journal.eventsOfType(id, "helper.failed"),
  ]);
  if (outcomes.length === 0) return undefined;
  return {
    count: new Set(outcomes.map(({ session, call }) => `${session} ${call}`)).size,
    requests: outcomes.length,
    usage: outcomes.flatMap(({ usage }) => usage ?? []).reduce(sumUsage, NO_USAGE),
  };
}

/** A count below zero would give money back to the budget. */
function countOf(reported: unknown): number {
  return Math.max(0, Number(reported) || 0);
}
