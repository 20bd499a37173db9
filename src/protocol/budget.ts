import type { JournalEvent } from "./events.ts";
import type { Task } from "./state.ts";
import { dollars, plural } from "./text.ts";
import type { Binding, Budget, Usage } from "./values.ts";

// A task's limits, and what counts against them. The default limit is applied on reading, so no stored task lacks it.

export const BUDGET_UNITS = ["usd", "tokens", "turns", "minutes"] as const;
export type BudgetUnit = (typeof BUDGET_UNITS)[number];

const DEFAULT_USD = 20;
const USD_PER_SUBTASK = 5;
/** What a dollar buys of the default model's input. It gives a model without a price its limit. */
const TOKENS_PER_USD = 250_000;

const QUARTER_HOUR_MS = 15 * 60_000;

const KEPT_MS = 48 * 3_600_000;

/** What budgets count. `minutes` are those in which a task was running. */
export type Spent = Required<Budget>;

export const NOTHING_SPENT: Spent = { usd: 0, tokens: 0, turns: 0, minutes: 0 };

/** The last two days by the quarter of an hour, which is fine enough for any time zone's midnight. */
export type RecentSpending = Record<number, Spent>;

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

/** New limits for those that are used up: the default on top for dollars and tokens, and double for turns and minutes. */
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

export function plus(a: Spent, b: Spent): Spent {
  return {
    usd: a.usd + b.usd,
    tokens: a.tokens + b.tokens,
    turns: a.turns + b.turns,
    minutes: a.minutes + b.minutes,
  };
}

export function spentBy(task: Task, event: JournalEvent): Spent {
  const ran = task.state === "running" && !(event.type === "task.moved" && event.afterCrash);
  const jumped = event.type === "clock.jumped" ? event.ms : 0;
  const usage = "usage" in event ? event.usage : null;
  return {
    ...(usage ? chargeOf(usage) : NOTHING_SPENT),
    // A helper's turn, or a further request from a sandbox, counts when it begins, so that several at once cannot pass the limit together.
    turns:
      (event.type === "model.replied" && !event.inherited) ||
      ((event.type === "helper.requested" || event.type === "gateway.requested") && event.isTurn)
        ? 1
        : 0,
    minutes: ran ? Math.max(0, event.at - jumped - task.updatedAt) / 60_000 : 0,
  };
}

/** Tokens count only where they have no price. */
export function chargeOf(usage: Usage): Spent {
  return { ...NOTHING_SPENT, usd: usage.usd ?? 0, tokens: usage.usd === null ? weightOf(usage) : 0 };
}

/** The minutes are those up to `at`, and each goes to the quarter in which it passed. */
export function withSpending(recent: RecentSpending, at: number, spent: Spent): RecentSpending {
  const from = Math.max(at - spent.minutes * 60_000, at - KEPT_MS);
  const passed = (start: number): number =>
    (Math.min(at, start + QUARTER_HOUR_MS) - Math.max(from, start)) / 60_000;
  let spending = addToQuarter(recent, at, { ...spent, minutes: 0 });
  for (let start = from - (from % QUARTER_HOUR_MS); start < at; start += QUARTER_HOUR_MS)
    spending = addToQuarter(spending, start, { ...NOTHING_SPENT, minutes: passed(start) });
  return spending;
}

export function spentToday(recent: RecentSpending, now: number): Spent {
  // A clock that was ahead has left entries in days to come.
  return sumFrom(recent, new Date(now).setHours(0, 0, 0, 0), new Date(now).setHours(24, 0, 0, 0));
}

/** To the quarter of an hour. Null for a time that is no longer kept. */
export function spentSince(recent: RecentSpending, since: number, now: number): Spent | null {
  return now - since > KEPT_MS ? null : sumFrom(recent, since - (since % QUARTER_HOUR_MS));
}

/** A token that is read from the cache counts as a tenth, which is about what it costs. */
function weightOf({ input, cacheRead, cacheWrite, output }: Usage): number {
  return input + cacheWrite + output + Math.ceil(cacheRead / 10);
}

function addToQuarter(recent: RecentSpending, at: number, spent: Spent): RecentSpending {
  const quarter = at - (at % QUARTER_HOUR_MS);
  const known = recent[quarter];
  const kept = known
    ? recent
    : Object.fromEntries(Object.entries(recent).filter(([start]) => Number(start) > at - KEPT_MS));
  return { ...kept, [quarter]: plus(known ?? NOTHING_SPENT, spent) };
}

function sumFrom(recent: RecentSpending, from: number, until = Infinity): Spent {
  return Object.entries(recent).reduce(
    (sum, [start, spent]) => (Number(start) >= from && Number(start) < until ? plus(sum, spent) : sum),
    NOTHING_SPENT,
  );
}
