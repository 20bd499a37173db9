import { amountOf, BUDGET_UNITS, type BudgetUnit } from "./budget.ts";
import type { EventOf } from "./events.ts";
import type { Spent } from "./spending.ts";
import { dollars } from "./text.ts";
import type { Budget, CacheMiss, Note, NoteScope, Usage } from "./values.ts";

// Reports that every channel shows, and their wording. The lines are raw text: pass them through `printable`.

export interface CostReport {
  /** Null for a whole project. */
  task: string | null;
  usage: Usage;
  /** The share of prompt tokens that was read from the cache. */
  hitRate: number;
  /** Against sending the same requests with no cache. Null when a price is not known. */
  savedUsd: number | null;
  misses: (CacheMiss & { task: string; at: string })[];
}

export interface ContextReport {
  task: string;
  tokens: number;
  maxTokens: number;
  /** How many context windows the task has had. */
  window: number;
  /** Estimates, largest first. */
  parts: { name: string; tokens: number }[];
}

export interface BudgetReport {
  task: string | null;
  budget: Budget;
  spent: Spent;
}

export interface Checkpoint {
  number: number;
  commit: string;
  /** What had last changed the files. */
  after: string;
  at: string;
}

/** The latest run of a task's or a subtask's check. */
export interface CheckRun {
  task: string;
  command: string;
  outcome: EventOf<"check.finished">["outcome"];
  output: string;
}

export type ScopedNote = Note & { scope: NoteScope };

const count = (number: number): string => Math.round(number).toLocaleString("en-US");
const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;

export function costLines({ usage, hitRate, savedUsd, misses }: CostReport): string[] {
  return [
    `cost      ${dollars(usage.usd)}${savedUsd === null ? "" : `; caching saved ${dollars(savedUsd)}`}`,
    `prompt    ${count(usage.cacheRead)} tokens read from the cache, ${count(usage.cacheWrite)} written, ${count(usage.input)} uncached`,
    `output    ${count(usage.output)} tokens`,
    `hit rate  ${percent(hitRate)}`,
    `misses    ${misses.length || "none"}`,
    ...misses.map(
      ({ task, at, cause, tokens, detail }) =>
        `  ${task}  ${new Date(at).toTimeString().slice(0, 5)}  ${cause}, ${count(tokens)} tokens: ${detail}`,
    ),
  ];
}

export function contextLines({ tokens, maxTokens, window, parts }: ContextReport): string[] {
  const bar = (share: number): string => "#".repeat(Math.round(share * 30));
  return [
    `${count(tokens)} of ${count(maxTokens)} tokens (${percent(tokens / maxTokens)}), in window ${window}`,
    ...parts.map((part) =>
      `${count(part.tokens).padStart(9)}  ${part.name.padEnd(26)} ${bar(part.tokens / tokens)}`.trimEnd(),
    ),
  ];
}

/** Such as "$3.10 of $20.00". */
export function usedOf({ budget, spent }: BudgetReport, unit: BudgetUnit): string {
  const limit = budget[unit];
  const used = `${amountOf(unit, spent[unit])}${unit === "tokens" ? " without a price" : ""}`;
  if (limit === undefined) return `${used}, with no limit`;
  return `${used}${unit === "tokens" ? "," : ""} of ${amountOf(unit, limit)}`;
}

export function budgetLines(report: BudgetReport): string[] {
  const hasTokens = report.budget.tokens !== undefined || report.spent.tokens > 0;
  const units = BUDGET_UNITS.filter((unit) => unit !== "tokens" || hasTokens);
  return [`${report.task ?? "Today"} has used:`, ...units.map((unit) => `  ${usedOf(report, unit)}`)];
}

export function checkpointLines(checkpoints: Checkpoint[]): string[] {
  return checkpoints.map(
    ({ number, at, after }) =>
      `${String(number).padStart(3)}  ${new Date(at).toTimeString().slice(0, 5)}  ${after}`,
  );
}

export function noteLine({ kind, text, done }: Note): string {
  return `${kind === "todo" && done ? "done" : kind}: ${text}`;
}

export const SCOPE_HEADINGS = { task: "This task", project: "This project", agent: "Every project" };

export function memoryLines(notes: ScopedNote[]): string[] {
  const lines = (["task", "project", "agent"] as const).flatMap((scope) => {
    const rows = notes
      .filter((note) => note.scope === scope)
      .map((note) => `  ${note.id}  ${noteLine(note)}${note.source && ` (${note.source})`}`);
    return rows.length > 0 ? [SCOPE_HEADINGS[scope], ...rows] : [];
  });
  return lines.length > 0 ? lines : ["No notes yet."];
}
