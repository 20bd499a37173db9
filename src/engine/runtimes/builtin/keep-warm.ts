import { isCoordinating } from "../../../protocol/plan.ts";
import { isActive, type RuntimeSession } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import { CACHE_TTL_MS } from "../../services/model/prefix-gate.ts";
import { priceOf } from "../../services/model/prices.ts";
import { troubleOf } from "../../services/model/trouble.ts";
import { budgetProblem } from "../../workspace/budgets.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import { isCacheCold } from "./cache.ts";
import { openLine } from "./line.ts";
import { agentOf } from "./loop.ts";

const MARGIN_MS = 30_000;
/** For prices by which a read costs next to nothing. */
const MAX_READS = 50;
/** The service's usual ratio, for a model whose price is not known. */
const USUAL_PRICE = { cacheRead: 0.1, cacheWrite: 1.25 };

/**
 * While an agent waits for a person or a long command, reads its cache just before it would expire.
 * It stops once those reads would have cost more than writing the cache again.
 */
export async function keepWarm(job: TaskHandle, signal: AbortSignal): Promise<void> {
  const { journal, clock } = job;
  const { noWarming } = agentOf(job).services;
  const { baseUrl, prices } = job.task.binding.model;
  const current = (): RuntimeSession | undefined => job.session;
  const first = current();
  if (!first || first.cachedTokens === 0) return;
  const { cacheRead, cacheWrite } = priceOf(first.model, prices, first.cachedTokens) ?? USUAL_PRICE;

  const ids = job.sessionIds;
  const isWorthIt = (): boolean => {
    const [task, session] = [job.task, current()];
    // The initializer's window is over once its plan runs.
    const willGoOn = (isActive(task.state) || task.state === "waiting") && !isCoordinating(task);
    if (session?.id !== first.id || !willGoOn || isCacheCold(session, clock.now())) return false;
    return !noWarming.has(baseUrl) && budgetProblem(job) === null;
  };

  for (let reads = 1; reads <= MAX_READS && reads * cacheRead < cacheWrite - cacheRead; reads++) {
    await clock.sleep((current()?.cacheUsedAt ?? 0) + CACHE_TTL_MS - MARGIN_MS - clock.now(), signal);
    if (!isWorthIt()) return;
    const line = await openLine(job, 0, signal);
    // The wait for the rate limit may have been long.
    if (!isWorthIt()) return;
    const sentAt = clock.now();
    const bill = (): Bill =>
      line.meter.bill(first.model, prices, () => ({ cache_read_input_tokens: first.cachedTokens }));
    try {
      await line.warm(agentOf(job).transcript.lastRequest());
      const usage = bill();
      journal.append({ type: "cache.warmed", ...ids, sentAt, usage });
      // It was no mere read, so the next would not be either.
      if (usage.cacheRead === 0) return;
    } catch (error) {
      if (line.meter.mayHaveCost(error))
        journal.append({ type: "request.billed", task: ids.task, purpose: "warm", usage: bill() });
      if (!signal.aborted && troubleOf(error, 0).action !== "retry") noWarming.add(baseUrl);
      return;
    }
  }
}
