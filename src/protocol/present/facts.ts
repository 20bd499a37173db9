import { BUDGET_UNITS } from "../budget.ts";
import { changedTestsLines, otherFindings } from "../changed-tests.ts";
import { NOT_METERED } from "../terminal.ts";
import { dollars, plural, someOf } from "../text.ts";
import type { BudgetReport, MemorySnapshot, TaskView } from "../views.ts";
import { attemptLines } from "./attempts.ts";
import { baselineLines } from "./environment.ts";
import { OPEN_NETWORK, PASS_REUSED } from "./narration.ts";
import { conflictLines, diffstatLabel, overlapLines } from "./overlaps.ts";
import { usedOf } from "./reports.ts";
import { agentNews, driftLine, modelNews, planLines, progressOf } from "./status.ts";

// What `status` and the phone say of one task. All of it is raw text: pass it through `printable`.

const FILES_NAMED = 8;

/** What a task's view does not hold. */
export interface TaskExtras {
  memory?: MemorySnapshot | null;
  budget?: BudgetReport;
}

export type FactName =
  | "reason"
  | "agent"
  | "model"
  | "branch"
  | "base"
  | "conflict"
  | "overlap"
  | "review"
  | "package"
  | "check"
  | "reused"
  | "before"
  | "diff"
  | "changed"
  | "plan"
  | "attempts"
  | "decided"
  | "tests"
  | "findings"
  | "network"
  | "told"
  | "cost"
  | "budget";

/** The lines of each fact, in the order of `status`. A fact that does not apply has none. */
export function taskFacts(task: TaskView, { memory, budget }: TaskExtras = {}): Record<FactName, string[]> {
  const { drift, baseline, diffstat, subtasks, changedTests } = task;
  const { input, cacheRead, cacheWrite, output, usd } = task.usage;
  return {
    reason: line(task.reason),
    agent: line(agentNews(task)),
    model: line(modelNews(task)),
    branch: task.hasBranch ? [task.branch] : [],
    base: drift?.behind ? [driftLine(drift)] : [],
    conflict: conflictLines(task),
    overlap: [...overlapLines(task), ...(task.overlapsStale ? ["the latest work is not compared yet"] : [])],
    review: line(task.pullRequest),
    package: line(task.package),
    check: line(task.check),
    reused: task.passReusedFrom ? [PASS_REUSED] : [],
    before: baseline?.failed && !task.verified ? baselineLines(baseline) : [],
    diff: diffstat ? [diffstatLabel(diffstat)] : [],
    changed: line(someOf(memory?.changedFiles ?? [], FILES_NAMED)),
    plan: subtasks.length > 0 ? [progressOf(subtasks), ...planLines(subtasks)] : [],
    attempts: attemptLines(task.attempts),
    decided: memory?.notes.flatMap(({ kind, text }) => (kind === "decision" ? [text] : [])) ?? [],
    tests: changedTests ? changedTestsLines(changedTests) : [],
    findings: otherFindings(task),
    network: task.networkOpen ? [OPEN_NETWORK] : [],
    told: memory?.instructions ?? [],
    cost: [
      !task.metered
        ? NOT_METERED
        : `${dollars(usd)} (${plural(input + cacheRead + cacheWrite, "token")} in, ${cacheRead} of them cached; ${output} out)`,
    ],
    budget: budget ? limitLines(budget) : [],
  };
}

/** The limit in tokens only counts for a model without a price. */
function limitLines(report: BudgetReport): string[] {
  const { budget, spent } = report;
  const units = BUDGET_UNITS.filter(
    (unit) => budget[unit] !== undefined && (unit !== "tokens" || spent.tokens > 0),
  );
  return units.length > 0 ? units.map((unit) => usedOf(report, unit)) : ["no limit"];
}

function line(text: string | null): string[] {
  return text ? [text] : [];
}
