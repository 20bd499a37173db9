import {
  budgetInWords,
  limitsOf,
  NOTHING_SPENT,
  planUsd,
  plus,
  raised,
  spentToday,
  usedUp,
  withSpending,
} from "../../protocol/budget.ts";
import { runBudgetProblem } from "../../protocol/evals.ts";
import type { NewEvent } from "../../protocol/events.ts";
import { modelsOf } from "../../protocol/models.ts";
import { usedOf } from "../../protocol/present/reports.ts";
import type { Approval, State, Task } from "../../protocol/state.ts";
import type { Actor, Binding, Budget } from "../../protocol/values.ts";
import type { BudgetReport } from "../../protocol/views.ts";
import { priceOf } from "../services/model/catalog.ts";
import type { TaskHandle } from "./task-handle.ts";

export function unpricedModels(models: Binding["model"]): string[] {
  const unpriced = modelsOf(models).filter(({ provider, name }) => !priceOf(provider, name, models.prices));
  return [...new Set(unpriced.map(({ name }) => name))];
}

/** Takes the root task, whose budget its subtasks share. A limit in tokens that nothing counts against is left out. */
export function taskBudget(task: Task): BudgetReport {
  const { alias, binding, spent } = task;
  if (binding.agent?.program?.signIn) return { task: alias, budget: {}, spent };
  const { tokens, ...others } = limitsOf(task);
  const isSet = (task.budget.tokens ?? binding.budgets.task.tokens) !== undefined;
  const counts = isSet || spent.tokens > 0 || unpricedModels(binding.model).length > 0;
  return { task: alias, budget: counts && tokens !== undefined ? { ...others, tokens } : others, spent };
}

/** The root task's budget and the day's, with what is spent of each by `now`. */
export function budgetsOf(
  { spending }: State,
  root: Task,
  now: number,
): [own: BudgetReport, today: BudgetReport] {
  const { state, updatedAt, binding, spent } = root;
  const unrecorded = { ...NOTHING_SPENT, minutes: state === "running" ? (now - updatedAt) / 60_000 : 0 };
  return [
    taskBudget({ ...root, spent: plus(spent, unrecorded) }),
    {
      task: null,
      budget: binding.budgets.day,
      spent: spentToday(withSpending(spending, now, unrecorded), now),
    },
  ];
}

/** Why no further request may be sent for the task, or null when one may. Ask just before sending. */
export function budgetProblem(handle: TaskHandle, budgets = handle.root.binding.budgets): string | null {
  // First, so that a jump of the clock is on record.
  const now = handle.clock.now();
  const { root, journal } = handle;
  const { alias, binding } = root;
  for (const report of budgetsOf(journal.state, { ...root, binding: { ...binding, budgets } }, now)) {
    const units = usedUp(report.budget, report.spent);
    if (units.length === 0) continue;
    const used = units.map((unit) => usedOf(report, unit)).join("; ");
    const flags = Object.entries(raised(report.budget, report.spent))
      .map(([unit, limit]) => `--${unit} ${limit}`)
      .join(" ");
    return report.task
      ? `The task's budget is used up (${used}). Raise it with \`pitwall budget ${alias} ${flags}\`.`
      : `Today's budget is used up (${used}). Raise it with \`pitwall budget ${flags}\`, or in the repository's agent.config.json if it is set there.`;
  }
  return handle.root.eval ? runBudgetProblem(journal.state, handle.root.eval.run) : null;
}

/** For a plan's approval: the limit that accepting it sets, if any, and the line that shows what will hold. */
export function planBudget({ task }: TaskHandle): { budget?: Budget; line: string } {
  const usd = planUsd(task, task.plan?.entries.filter(({ merged }) => !merged).length ?? 0);
  const budget = usd !== null && usd > (limitsOf(task).usd ?? Infinity) ? { usd } : undefined;
  const report = taskBudget({ ...task, budget: { ...task.budget, ...budget } });
  const used = budgetInWords({
    usd: task.spent.usd,
    ...(task.spent.tokens > 0 && { tokens: task.spent.tokens }),
  });
  return {
    budget,
    line: `Budget${budget ? " that accepting sets" : ""}: ${budgetInWords(report.budget)}, for all its agents (used so far: ${used})`,
  };
}

/** What a person's acceptance of a plan does to its budget. A limit that they have set meanwhile stands. */
export function settleBudget({ task }: TaskHandle, { budget }: Approval, by: Actor): NewEvent[] {
  if (!budget || planUsd(task, 0) === null) return [];
  return [{ type: "task.budgeted", task: task.id, change: budget, by }];
}
