import { childrenOf } from "../../../protocol/plan.ts";
import { sumUsage } from "../../../protocol/reducer/task.ts";
import type { RuntimeSession, Task } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import type { CostReport } from "../../../protocol/views.ts";
import type { Journal } from "../../services/journal/journal.ts";
import type { Counts } from "../../services/model/meter.ts";
import { billOf } from "../../services/model/prices.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import { isCacheCold } from "./cache.ts";
import { nextRequestTokens } from "./context/window.ts";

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

/** An estimate of the prompt that the session sent to `model` at `sentAt`, for when the service has not counted it. */
export function promptEstimate(
  job: TaskHandle,
  session: RuntimeSession,
  model: string,
  sentAt: number,
): Counts {
  const tokens = nextRequestTokens(job, session);
  // A server that has answered without caching anything will not begin now.
  const caches = !job.task.binding.model.plain && (session.turns === 0 || session.cachedTokens > 0);
  const cached = model === session.model && !isCacheCold(session, sentAt) ? session.cachedTokens : 0;
  const fresh = Math.max(0, tokens - cached);
  return {
    cache_read_input_tokens: cached,
    [caches ? "cache_creation_input_tokens" : "input_tokens"]: fresh,
  };
}

/** For the request that was in flight when the engine died: its prompt, and a reply of the task's average length. */
export function billOfLostRequest(job: TaskHandle): Bill | null {
  const { session, execution, task } = job;
  if (!session || !execution.step) return null;
  const { roles, prices } = task.binding.model;
  const model = (session.phase === "summarising" && roles.summary?.name) || session.model;
  const output = { output_tokens: Math.round(task.usage.output / Math.max(1, task.spent.turns)) };
  try {
    return billOf(model, prices, { ...promptEstimate(job, session, model, execution.step.since), ...output });
  } catch (error) {
    // A transcript that cannot be read must not keep the engine from starting.
    console.error(`Could not size the last request of ${task.alias}:`, error);
    return billOf(model, prices, { input_tokens: session.contextTokens, ...output });
  }
}
