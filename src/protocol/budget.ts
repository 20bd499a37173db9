import type { Spent } from "./spending.ts";
import type { Task } from "./state.ts";
import { dollars, plural } from "./text.ts";
import type { Binding, Budget } from "./values.ts";

// The limits that hold for a task. The default is applied here, when they are read, so that no stored task lacks it.

export const BUDGET_UNITS = ["usd", "tokens", "turns", "minutes"] as const;
export type BudgetUnit = (typeof BUDGET_UNITS)[number];

export const DEFAULT_USD = 20;
const USD_PER_SUBTASK = 5;
/** What a dollar buys of the default model's input. It gives a model without a price its limit. */
const TOKENS_PER_USD = 250_000;

type Budgeted = Pick<Task, "budget"> & { binding: Pick<Binding, "budgets"> };

/** What the person set for the task, or else the lower of their config (or the default) and the repository's. */
export function limitsOf({ budget: own, binding: { budgets } }: Budgeted): Budget {
  const limit = (unit: BudgetUnit, byDefault = Infinity): number => {
    if (own[unit] !== undefined) return own[unit] ?? Infinity;
    return Math.min(budgets.task[unit] ?? Infinity, budgets.personal?.includes(unit) ? Infinity : byDefault);
  };
  const usd = limit("usd", DEFAULT_USD);
  const tokens = limit("tokens", Math.ceil(usd * TOKENS_PER_USD));
  return tightest({ usd, tokens, turns: limit("turns"), minutes: limit("minutes") });
}

/** Each limit at its lowest. A repository can tighten the person's budget, and never loosen it. */
export function tightest(...budgets: (Task["budget"] | null | undefined)[]): Budget {
  const limits = BUDGET_UNITS.map(
    (unit) => [unit, Math.min(...budgets.map((budget) => budget?.[unit] ?? Infinity))] as const,
  );
  return Object.fromEntries(limits.filter(([, limit]) => limit < Infinity));
}

export function usedUp(budget: Budget, spent: Spent): BudgetUnit[] {
  return BUDGET_UNITS.filter((unit) => spent[unit] >= (budget[unit] ?? Infinity));
}

/** Higher limits for those that are used up: the default once more, or in turns and minutes as many again. */
export function raised(budget: Budget, spent: Spent): Budget {
  const higher = (unit: BudgetUnit): number => {
    const limit = budget[unit] ?? 0;
    if (unit === "usd") return Number((Math.max(limit, Math.floor(spent.usd)) + DEFAULT_USD).toFixed(2));
    if (unit === "tokens") return Math.floor(spent.tokens / 1e6) * 1e6 + DEFAULT_USD * TOKENS_PER_USD;
    return Math.floor(spent[unit]) + Math.ceil(limit);
  };
  return Object.fromEntries(usedUp(budget, spent).map((unit) => [unit, higher(unit)]));
}

/** The dollars that a plan of this many subtasks asks for. Null when the person has set or lifted that limit. */
export function planUsd({ budget, binding: { budgets } }: Budgeted, subtasks: number): number | null {
  if (budget.usd !== undefined || budgets.personal?.includes("usd")) return null;
  return Math.min(DEFAULT_USD + subtasks * USD_PER_SUBTASK, budgets.task.usd ?? Infinity);
}

export function amountOf(unit: BudgetUnit, amount: number): string {
  if (unit === "usd") return dollars(amount);
  if (unit === "tokens") return `${Math.round(amount).toLocaleString("en-US")} tokens`;
  return unit === "turns" ? plural(amount, "turn") : plural(Math.round(amount * 10) / 10, "minute");
}

/** Such as "$20.00 and 40 turns". */
export function budgetInWords(budget: Budget): string {
  const amounts = BUDGET_UNITS.flatMap((unit) =>
    budget[unit] === undefined ? [] : amountOf(unit, budget[unit]),
  );
  return amounts.join(" and ") || "no limit";
}
