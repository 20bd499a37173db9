import type { NewEvent } from "../../../protocol/events.ts";
import { Failure } from "../../../protocol/failure.ts";
import type { Plan } from "../../../protocol/plan.ts";
import { plural } from "../../../protocol/text.ts";
import type { Actor, PlanDraft } from "../../../protocol/values.ts";
import { planBudget } from "../../workspace/budgets.ts";
import { onCleanCheckout, runChecks } from "../checks/clean-checkout.ts";
import { recordedCheck, type Ruling } from "../checks/recorded.ts";
import { question, withdrawal } from "../../workspace/approvals.ts";
import { commitWork } from "../commit-work.ts";
import type { Job } from "../../workspace/task-handle.ts";
import { planProblems } from "./validate.ts";

const MAX_REMINDERS = 3;

/** An initializer that says it is finished, and has no plan to show. */
export function remindOfPlan(job: Job): void {
  const reminder = job.notice("This task needs a plan. Call `plan` with its subtasks.");
  if (++job.setbacks.missingPlans % (MAX_REMINDERS + 1) === 0)
    job.stop("failed", "The initializer did not write a plan.", reminder);
  else job.engine.journal.append(reminder);
}

/** One step from a proposed plan to the person: commit the initializer's work, then try the plan's commands on it. */
export async function reviewPlan(job: Job, plan: Plan, signal: AbortSignal): Promise<void> {
  const commit = job.execution.candidate?.commit;
  if (commit === undefined) return commitWork(job);
  const { task } = job;
  const commands = new Set(
    [...plan.entries.map(({ check }) => check), task.check].filter((check) => check !== null),
  );
  const passing = new Set<string>();

  await recordedCheck(job, "the plan's checks, before any work", commit, async (): Promise<Ruling> => {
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
    if (verdict.outcome === "failed")
      return {
        ...verdict,
        events: () => sendBack(job, `Its set-up fails on a clean checkout.\n\n${verdict.report}`),
      };

    const isFailing =
      task.check !== null && !passing.has(task.check) && task.binding.sandbox.backend !== "none";
    const before =
      isFailing && commit !== task.base.commit
        ? await runChecks(job, task.base.commit, [task.check ?? ""], signal)
        : null;
    if (before?.outcome === "interrupted") return before;
    if (before?.outcome === "passed") {
      return {
        ...before,
        outcome: "failed",
        events: () =>
          sendBack(
            job,
            `Your changes break the task's check, \`${before.command}\`, which passed before them.`,
          ),
      };
    }
    const doubts =
      isFailing && task.checkIsDefault
        ? [`\`${task.check}\` already fails on the commit that the task started from.`]
        : [];
    return { ...verdict, outcome: "surveyed", events: () => present(job, plan, commit, passing, doubts) };
  });
}

function present(job: Job, plan: Plan, commit: string, passing: Set<string>, doubts: string[]): NewEvent[] {
  const { id: task, check } = job.task;
  const vetted: NewEvent = { type: "plan.vetted", task, keepsCheck: check !== null && passing.has(check) };
  const idle = plan.entries.filter((entry) => passing.has(entry.check ?? ""));
  const flags = [
    ...doubts,
    ...idle.map(({ id }) => `The check of ${id} passes before any work, so it may prove nothing.`),
  ];
  if (job.policy.mode === "auto" && plan.hosts.length > 0)
    flags.push(
      `The plan wants ${plan.hosts.join(", ")}, which only you can allow: see sandbox.network.allow.`,
    );
  if (job.policy.mode === "auto")
    return [
      vetted,
      ...flags.map((flag) => job.finding(flag)),
      { type: "plan.accepted", task, commit, hosts: [] },
    ];

  const { budget, line } = planBudget(job);
  const detail = [
    ...plan.entries.flatMap((entry) => [
      `${entry.id}: ${entry.title}${entry.needs.length > 0 ? ` (after ${entry.needs.join(", ")})` : ""}`,
      ...(entry.detail ? [entry.detail.replace(/^/gm, "    ")] : []),
      `    check: ${entry.check}${idle.includes(entry) ? "  (ALREADY PASSES)" : ""}`,
    ]),
    `Set-up: ${job.setup ?? "none"}`,
    `Hosts that accepting allows: ${plan.hosts.join(", ") || "none"}`,
    line,
  ];
  const reason = [
    ...flags,
    "Allow it to start, deny it with a reason to send it back, or edit it first.",
  ].join(" ");
  return [
    vetted,
    question(job, {
      kind: "plan",
      budget,
      subject: plural(plan.entries.length, "subtask"),
      detail: detail.join("\n"),
      reason,
    }),
  ];
}

export function sendBack(job: Job, why: string): NewEvent[] {
  return [
    { type: "plan.returned", task: job.task.id },
    job.notice(`Your plan was sent back. ${why}\n\nCall \`plan\` again with the whole plan.`),
  ];
}

/** The person's edit takes the proposal's place, and is tried and shown like it. */
export async function replacePlan(job: Job, plan: PlanDraft, by: Actor): Promise<void> {
  const problems = await planProblems(plan.subtasks, plan.setup, job.policy);
  if (problems.length > 0) throw new Failure("usage", problems.join("\n"));
  const { id: task, alias, state } = job.task;
  if (job.task.plan?.stage !== "proposed")
    throw new Failure(
      "failed",
      `${alias} has no plan that waits for you. To change its course, use \`pitwall say\`.`,
    );
  const reopened = state === "waiting" ? [job.moved("queued", null, by)] : [];
  job.engine.journal.append(
    ...job.approvals.map((approval) => withdrawal(job, approval)),
    { type: "plan.proposed", task, plan },
    ...reopened,
  );
  job.engine.scheduler.wake(job);
}
