import type { NewEvent } from "../../../protocol/events.ts";
import type { Plan, PlanEntry } from "../../../protocol/plan.ts";
import type { Approval } from "../../../protocol/state.ts";
import { plural, shorten } from "../../../protocol/text.ts";
import type { Actor } from "../../../protocol/values.ts";
import { tipOf } from "../../services/git/base.ts";
import { judgeCommand, type Policy } from "../../services/policy/judge.ts";
import { question } from "../../workspace/approvals.ts";
import { planBudget } from "../../workspace/budgets.ts";
import { obtainBaseline } from "../checks/baseline.ts";
import { onCleanCheckout } from "../checks/run.ts";
import { type CheckResult, recordedCheck } from "../checks/verify.ts";
import { commitWork } from "../delivery.ts";
import type { Job } from "../job.ts";

// From a proposed plan to the person's approval: its validation, a trial of its commands, and the question.

const MAX_SUBTASKS = 200;
/** The person scrolls past it to approve, and the conversation has the rest. */
const MAX_REASONING = { characters: 1200, lines: 12 };

/** One step from a proposed plan to the person: commit the initializer's work, then try the plan's commands on it. */
export async function reviewPlan(job: Job, plan: Plan, signal: AbortSignal): Promise<void> {
  const commit = job.execution.candidate?.commit;
  if (commit === undefined) return commitWork(job);
  const { task } = job;
  const commands = new Set(
    [...plan.entries.map(({ check }) => check), task.check].filter((check) => check !== null),
  );
  const passing = new Set<string>();

  await recordedCheck(job, "the plan's checks, before any work", commit, async (): Promise<CheckResult> => {
    const tried = { outcome: "passed", exitCode: null, command: "", report: "", output: "" } as const;
    // Without a sandbox, a model's commands must not run before the person has read them.
    const verdict =
      task.binding.sandbox.backend === "none"
        ? tried
        : await onCleanCheckout(job, commit, signal, async (run) => {
            for (const command of commands) {
              const result = await run(command);
              if (result.outcome === "interrupted") return result;
              if (result.outcome === "passed") passing.add(command);
            }
            return tried;
          });
    if (verdict.outcome === "interrupted" || job.task.plan?.entries !== plan.entries)
      return { ...verdict, outcome: "interrupted" };
    if (verdict.outcome === "failed") {
      const why = `Its set-up fails on a clean checkout.\n\n${verdict.report}`;
      return { ...verdict, events: () => sendBack(job, why) };
    }

    const isFailing =
      task.check !== null && !passing.has(task.check) && task.binding.sandbox.backend !== "none";
    const before =
      isFailing && commit !== task.base.commit
        ? await obtainBaseline(
            job,
            { commit: task.base.commit, commands: [task.check ?? ""], setup: job.setup },
            signal,
          )
        : null;
    if (before?.outcome === "interrupted") return before;
    if (before?.outcome === "passed") {
      const why = `Your changes break the task's check, \`${before.command}\`, which passed before them.`;
      return { ...before, outcome: "failed", events: () => sendBack(job, why) };
    }
    const warnings =
      isFailing && task.checkIsDefault
        ? [`\`${task.check}\` already fails on the commit that the task started from.`]
        : [];
    return { ...verdict, outcome: "surveyed", events: () => present(job, plan, commit, passing, warnings) };
  });
}

function present(job: Job, plan: Plan, commit: string, passing: Set<string>, warnings: string[]): NewEvent[] {
  const { id: task, check } = job.task;
  const vetted: NewEvent = { type: "plan.vetted", task, keepsCheck: check !== null && passing.has(check) };
  const idle = plan.entries.filter((entry) => passing.has(entry.check ?? ""));
  const flags = [
    ...warnings,
    ...idle.map(({ id }) => `The check of ${id} passes before any work, so it may prove nothing.`),
  ];
  if (job.policy.mode === "auto") {
    if (plan.hosts.length > 0)
      flags.push(
        `The plan wants ${plan.hosts.join(", ")}, which only you can allow: see sandbox.network.allow.`,
      );
    const findings = flags.map((flag) => job.finding(flag));
    return [vetted, ...findings, { type: "plan.accepted", task, commit, hosts: [] }];
  }
  flags.push("Allow it to start, deny it with a reason to send it back, or edit it first.");
  const hosts = `Hosts that accepting allows: ${plan.hosts.join(", ") || "none"}`;
  return [vetted, planQuestion(job, plan.entries, flags.join(" "), { idle, more: [hosts] })];
}

/** The checks of `idle` pass already. `more` are further lines to show. */
function planQuestion(
  job: Job,
  entries: PlanEntry[],
  reason: string,
  { idle, more = [] }: { idle?: PlanEntry[]; more?: string[] } = {},
): NewEvent {
  const { budget, line } = planBudget(job);
  const subtasks = entries.flatMap((entry) => entryLines(entry, idle?.includes(entry)));
  const detail = [...subtasks, `Set-up: ${job.setup ?? "none"}`, ...more, line].join("\n");
  const subject = plural(entries.length, "subtask");
  return question(job, { kind: "plan", budget, subject, detail, reason, reasoning: reasoningOf(job) });
}

/** What the planner said with this plan, after as many of its earlier replies as fit. A person's edit has none. */
function reasoningOf({ journal, task }: Job): string | undefined {
  const proposals = journal.eventsOfType(task.id, "plan.proposed");
  const [after = 0, before = 0] = [proposals.at(-2)?.seq, proposals.at(-1)?.seq];
  const replies = journal
    .eventsOfType(task.id, "model.replied")
    .filter(({ seq }) => seq > after && seq < before)
    .map(({ start = "", text }) => (start + text).split("\n").filter((line) => line.trim() !== ""))
    .filter((lines) => lines.length > 0);
  const { characters, lines: most } = MAX_REASONING;
  let lines = replies.pop() ?? [];
  for (const earlier of replies.reverse()) {
    const longer = [...earlier, ...lines];
    if (longer.length > most || longer.join("\n").length > characters) break;
    lines = longer;
  }
  return (
    shorten(lines.slice(0, most).join("\n") + (lines.length > most ? " …" : ""), characters) || undefined
  );
}

function entryLines({ id, title, detail, needs, check, merged }: PlanEntry, alreadyPasses = false): string[] {
  return [
    `${id}: ${title}${needs.length > 0 ? ` (after ${needs.join(", ")})` : ""}${merged ? "  (done, says the file)" : ""}`,
    ...(detail && !merged ? [detail.replace(/^/gm, "    ")] : []),
    `    check: ${check}${alreadyPasses ? "  (ALREADY PASSES)" : ""}`,
  ];
}

export function sendBack(job: Job, why: string): NewEvent[] {
  return [
    { type: "plan.returned", task: job.task.id },
    job.message(`Your plan was sent back. ${why}\n\nCall \`plan\` again with the whole plan.`),
  ];
}

/** The engine runs a check, a set-up and a plan unasked. So imported ones wait for the person, in every mode. */
export function askAboutCheck(job: Job, check: string): NewEvent {
  const otherwise =
    job.task.check === null ? "leaves the task without a check" : `keeps yours, \`${job.task.check}\``;
  const reason = `This check came with the imported task. Allowing it lets it run, and decide when the task is done. Denying it ${otherwise}.`;
  return question(job, { kind: "command", subject: check, detail: null, reason });
}

/** An initializer's plan has taken a turn at least. */
export function hasImportedPlan({ task }: Job): boolean {
  return task.plan?.stage === "proposed" && task.spent.turns === 0;
}

/** Unlike an initializer's, it is not tried out first. */
export function askAboutPlan(job: Job): NewEvent {
  const reason =
    "This plan came with the imported task, and none of its commands has run here. Allow it to go on, edit it first, or deny it to have a new one written.";
  return planQuestion(job, job.task.plan?.entries ?? [], reason);
}

/** What follows when the person allows one of the two. Null for any other approval. */
export function afterImportConsent(
  job: Job,
  { kind, call, subject }: Approval,
  by: Actor,
): NewEvent[] | null {
  const { id: task, plan, result } = job.task;
  if (kind === "command" && call === null) return [{ type: "task.check_changed", task, check: subject, by }];
  if (kind !== "plan" || !hasImportedPlan(job)) return null;
  const accepted: NewEvent = { type: "plan.accepted", task, commit: tipOf(job.task), hosts: [] };
  // With nothing left to hand out, the task's own agent goes on from the files that came with it.
  return plan?.entries.every(({ merged }) => merged)
    ? [accepted, { type: "plan.finished", task, result: result ?? "" }]
    : [accepted];
}

type Subtask = Pick<PlanEntry, "id" | "needs" | "check">;

/** Why a plan cannot be run, a sentence for each fault. */
export async function planProblems(
  subtasks: Subtask[],
  setup: string | null,
  policy: Policy,
): Promise<string[]> {
  if (subtasks.length === 0) return ["The plan has no subtask."];
  if (subtasks.length > MAX_SUBTASKS) return [`The plan has over ${MAX_SUBTASKS} subtasks.`];
  const ids = subtasks.map(({ id }) => id);
  const problems = subtasks.flatMap(({ id, needs, check }, index) => [
    ...(/^[\w.-]{1,60}$/.test(id)
      ? []
      : [`The id "${id}" must be up to 60 letters, digits, dots, dashes and underscores.`]),
    ...(ids.indexOf(id) < index ? [`The id ${id} is used twice.`] : []),
    ...(check?.trim() === "" ? [`${id} has no check.`] : []),
    ...needs.filter((need) => !ids.includes(need)).map((need) => `${id} needs ${need}, an unknown id.`),
  ]);
  const cycle = findCycle(subtasks);
  if (cycle) problems.push(`The plan has a cycle: ${cycle.join(" needs ")}.`);

  // The engine runs these unasked, so they are held to what `auto` mode would let through.
  for (const command of new Set([setup, ...subtasks.map(({ check }) => check)])) {
    const verdict = command ? await judgeCommand(command, { ...policy, mode: "auto" }) : null;
    if (verdict?.decision === "deny")
      problems.push(`\`${command}\` cannot be a check or the set-up: ${verdict.reason}`);
  }
  return problems;
}

function findCycle(subtasks: Subtask[]): string[] | undefined {
  const needsOf = new Map(subtasks.map(({ id, needs }) => [id, needs]));
  const cleared = new Set<string>();
  function visit(id: string, path: string[]): string[] | undefined {
    if (path.includes(id)) return [...path.slice(path.indexOf(id)), id];
    if (cleared.has(id)) return undefined;
    for (const need of needsOf.get(id) ?? []) {
      const cycle = visit(need, [...path, id]);
      if (cycle) return cycle;
    }
    cleared.add(id);
    return undefined;
  }
  return subtasks.map(({ id }) => visit(id, [])).find(Boolean);
}
