import type { JournalEvent } from "./events.ts";
import type { Task } from "./state.ts";
import type { Budget, Usage } from "./values.ts";

/** What budgets count. `minutes` are those in which a task was running. */
export type Spent = Required<Budget>;

export const NOTHING_SPENT: Spent = { usd: 0, tokens: 0, turns: 0, minutes: 0 };

/** The last two days by the quarter of an hour, which is fine enough for any time zone's midnight. */
export type RecentSpending = Record<number, Spent>;

const QUARTER_HOUR_MS = 15 * 60_000;
const KEPT_MS = 48 * 3_600_000;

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
    usd: usage?.usd ?? 0,
    tokens: usage?.usd === null ? weightOf(usage) : 0,
    turns: event.type === "model.replied" ? 1 : 0,
    minutes: ran ? Math.max(0, event.at - jumped - task.updatedAt) / 60_000 : 0,
  };
}

/** A token that is read from the cache counts as a tenth, which is about what it costs. */
function weightOf({ input, cacheRead, cacheWrite, output }: Usage): number {
  return input + cacheWrite + output + Math.ceil(cacheRead / 10);
}

/** The minutes are those up to `at`, and each goes to the quarter in which it passed. */
export function withSpending(recent: RecentSpending, at: number, spent: Spent): RecentSpending {
  const from = Math.max(at - spent.minutes * 60_000, at - KEPT_MS);
  const passed = (start: number): number =>
    (Math.min(at, start + QUARTER_HOUR_MS) - Math.max(from, start)) / 60_000;
  let spending = booked(recent, at, { ...spent, minutes: 0 });
  for (let start = from - (from % QUARTER_HOUR_MS); start < at; start += QUARTER_HOUR_MS)
    spending = booked(spending, start, { ...NOTHING_SPENT, minutes: passed(start) });
  return spending;
}

function booked(recent: RecentSpending, at: number, spent: Spent): RecentSpending {
  const quarter = at - (at % QUARTER_HOUR_MS);
  const known = recent[quarter];
  const kept = known
    ? recent
    : Object.fromEntries(Object.entries(recent).filter(([start]) => Number(start) > at - KEPT_MS));
  return { ...kept, [quarter]: plus(known ?? NOTHING_SPENT, spent) };
}

export function spentToday(recent: RecentSpending, now: number): Spent {
  // A clock that was ahead has left entries in days to come.
  return sumFrom(recent, new Date(now).setHours(0, 0, 0, 0), new Date(now).setHours(24, 0, 0, 0));
}

/** To the quarter of an hour. Null for a time that is no longer kept. */
export function spentSince(recent: RecentSpending, since: number, now: number): Spent | null {
  return now - since > KEPT_MS ? null : sumFrom(recent, since - (since % QUARTER_HOUR_MS));
}

function sumFrom(recent: RecentSpending, from: number, until = Infinity): Spent {
  return Object.entries(recent).reduce(
    (sum, [start, spent]) => (Number(start) >= from && Number(start) < until ? plus(sum, spent) : sum),
    NOTHING_SPENT,
  );
}
