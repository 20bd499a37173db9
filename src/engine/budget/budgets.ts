import { type BudgetReport, budgetLines } from "../../protocol/reports.ts";
import { plus, type Spent, spentToday, withSpending } from "../../protocol/spending.ts";
import type { Budget } from "../../protocol/values.ts";
import type { Job } from "../tasks/job.ts";

const UNITS = ["usd", "turns", "minutes"] as const;

/** The task's own limits outrank the config's. Subtasks share their task's. */
export function taskBudget({ root: task }: Job): BudgetReport {
  return { task: task.alias, budget: { ...task.binding.budgets.task, ...task.budget }, spent: task.spent };
}

/** Why the task may send no further request, or null when it may. */
export function budgetProblem(job: Job): string | null {
  const { journal, clock } = job.engine;
  // First, so that a jump of the clock is on record.
  const now = clock.now();
  const { alias, state, updatedAt, binding } = job.root;
  const unrecorded: Spent = {
    usd: 0,
    turns: 0,
    minutes: state === "running" ? (now - updatedAt) / 60_000 : 0,
  };
  const own = { ...taskBudget(job), spent: plus(job.root.spent, unrecorded) };
  const spending = withSpending(journal.state.spending, now, unrecorded);
  const today = { task: null, budget: binding.budgets.day, spent: spentToday(spending, now) };

  for (const report of [own, today]) {
    const { spent } = report;
    const unit = UNITS.find((name) => spent[name] >= (report.budget[name] ?? Infinity));
    if (!unit) continue;
    const used = budgetLines(report)[1 + UNITS.indexOf(unit)]?.trim() ?? "";
    const raise = `pitwall budget ${report.task ? `${alias} ` : ""}--${unit} AMOUNT`;
    return `${report.task ? "The task's" : "Today's"} budget is used up (${used}). Raise it with \`${raise}\`${report.task ? "" : ", or in the repository's agent.config.json if it is set there"}.`;
  }
  return null;
}

/** Each limit at its lowest. A repository can tighten the person's budget, and never loosen it. */
export function tightest(...budgets: (Budget | undefined)[]): Budget {
  const limits = UNITS.map(
    (unit) => [unit, Math.min(...budgets.map((budget) => budget?.[unit] ?? Infinity))] as const,
  );
  return Object.fromEntries(limits.filter(([, limit]) => limit < Infinity));
}
