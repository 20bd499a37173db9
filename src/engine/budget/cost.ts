import { childrenOf } from "../../protocol/plan.ts";
import { sumUsage } from "../../protocol/reducer/task.ts";
import type { CostReport } from "../../protocol/reports.ts";
import type { Task } from "../../protocol/state.ts";
import type { Journal } from "../journal/journal.ts";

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
