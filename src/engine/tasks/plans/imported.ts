import type { NewEvent } from "../../../protocol/events.ts";
import type { Approval } from "../../../protocol/state.ts";
import { plural } from "../../../protocol/text.ts";
import type { Actor } from "../../../protocol/values.ts";
import { planBudget } from "../../workspace/budgets.ts";
import { question } from "../../workspace/approvals.ts";
import type { Job } from "../../workspace/task-handle.ts";

// The engine runs a check, a set-up and a plan unasked. So those from a file wait for the person, in every mode.

export function askAboutCheck(job: Job, check: string): NewEvent {
  const otherwise =
    job.task.check === null ? "leaves the task without a check" : `keeps yours, \`${job.task.check}\``;
  return question(job, {
    kind: "command",
    subject: check,
    detail: null,
    reason: `This check came with the imported task. Allowing it lets it run, and decide when the task is done. Denying it ${otherwise}.`,
  });
}

/** An initializer's plan has taken a turn at least. */
export function hasImportedPlan({ task }: Job): boolean {
  return task.plan?.stage === "proposed" && task.spent.turns === 0;
}

/** Unlike an initializer's, it is not tried out first. */
export function askAboutPlan(job: Job): NewEvent {
  const entries = job.task.plan?.entries ?? [];
  const { budget, line } = planBudget(job);
  const detail = [
    ...entries.flatMap(({ id, title, detail: more, needs, check, merged }) => [
      `${id}: ${title}${needs.length > 0 ? ` (after ${needs.join(", ")})` : ""}${merged ? "  (done, says the file)" : ""}`,
      ...(more && !merged ? [more.replace(/^/gm, "    ")] : []),
      `    check: ${check}`,
    ]),
    `Set-up: ${job.setup ?? "none"}`,
    line,
  ];
  return question(job, {
    kind: "plan",
    budget,
    subject: plural(entries.length, "subtask"),
    detail: detail.join("\n"),
    reason:
      "This plan came with the imported task, and none of its commands has run here. Allow it to go on, edit it first, or deny it to have a new one written.",
  });
}

/** What follows when the person allows one of the two. Null for any other approval. */
export function afterImportConsent(
  job: Job,
  { kind, call, subject }: Approval,
  by: Actor,
): NewEvent[] | null {
  const { id: task, head, base, plan, result } = job.task;
  if (kind === "command" && call === null) return [{ type: "task.check_changed", task, check: subject, by }];
  if (kind !== "plan" || !hasImportedPlan(job)) return null;
  const accepted: NewEvent = { type: "plan.accepted", task, commit: head ?? base.commit, hosts: [] };
  // With nothing left to hand out, the task's own agent goes on from the files that came with it.
  return plan?.entries.every(({ merged }) => merged)
    ? [accepted, { type: "plan.finished", task, result: result ?? "" }]
    : [accepted];
}
