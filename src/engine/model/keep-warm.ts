import type { RuntimeSession } from "../../protocol/state.ts";
import { isActive } from "../../protocol/task-states.ts";
import { budgetProblem } from "../budget/budgets.ts";
import type { Job } from "../tasks/job.ts";
import { CACHE_TTL_MS, isCacheCold } from "./cache.ts";
import { openLine } from "./line.ts";
import { billOf, priceOf } from "./prices.ts";
import { troubleOf } from "./trouble.ts";

const MARGIN_MS = 30_000;
/** The service's usual ratio, for a model whose price is not known. */
const USUAL_PRICE = { cacheRead: 0.1, cacheWrite: 1.25 };

/**
 * While an agent waits for a person or a long command, reads its cache just before it would expire.
 * It stops once those reads would have cost more than writing the cache again.
 */
export async function keepWarm(job: Job, signal: AbortSignal): Promise<void> {
  const { journal, clock, noWarming } = job.engine;
  const { baseUrl, prices } = job.task.binding.model;
  const current = (): RuntimeSession | undefined => job.session;
  const first = current();
  if (!first || first.cachedTokens === 0) return;
  const { cacheRead, cacheWrite } = priceOf(first.model, prices, first.cachedTokens) ?? USUAL_PRICE;

  for (let reads = 1; reads * cacheRead < cacheWrite - cacheRead; reads++) {
    await clock.sleep((current()?.cacheUsedAt ?? 0) + CACHE_TTL_MS - MARGIN_MS - clock.now(), signal);
    const [task, session] = [job.task, current()];
    const willGoOn = isActive(task.state) || task.state === "waiting";
    if (session?.id !== first.id || !willGoOn || isCacheCold(session, clock.now())) return;
    if (noWarming.has(baseUrl) || budgetProblem(job) !== null) return;

    const line = await openLine(job, 0, signal);
    const sentAt = clock.now();
    try {
      const { usage } = await line.warm(job.transcript.lastRequest());
      journal.append({
        type: "cache.warmed",
        ...job.sessionIds,
        sentAt,
        usage: billOf(session.model, prices, usage),
      });
      if (!usage.cache_read_input_tokens) return;
    } catch (error) {
      if (!signal.aborted && troubleOf(error, 0).action !== "retry") noWarming.add(baseUrl);
      return;
    }
  }
}
