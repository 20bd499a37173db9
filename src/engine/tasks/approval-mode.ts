import type { NewEvent } from "../../protocol/events.ts";
import { isRacing } from "../../protocol/kinds.ts";
import type { Approval } from "../../protocol/state.ts";
import { type Actor, type ApprovalMode, isLooser } from "../../protocol/values.ts";
import { waitingReason, withdrawals } from "../workspace/approvals.ts";
import { attemptsOf } from "./attempts/race.ts";
import { noSandboxNotice } from "./binding.ts";
import { refuseUnenforced } from "./hosting.ts";
import type { Job } from "./job.ts";
import { refuseApprovals } from "./terminal-binding.ts";

/** The approvals that a mode may not ask for. A question, a plan and a doubt about the check wait in every mode. */
const MAY_SETTLE: Record<ApprovalMode, Approval["kind"][]> = {
  strict: [],
  "accept-edits": ["edit"],
  normal: ["edit", "command"],
  auto: ["edit", "command", "host"],
};

/**
 * Changes the mode of a whole task, subtasks included, and starts none that has stopped. Returns the notices to show.
 * A waiting call is withdrawn and judged anew, never allowed from here: the new mode may still ask, or refuse it.
 */
export function changeApprovalMode(job: Job, mode: ApprovalMode, by: Actor): string[] {
  const { journal, scheduler } = job;
  const root = scheduler.jobOf(job.root.id);
  const { alias, binding, approvals: chosen } = root.task;
  if (chosen === mode) return [`${alias} already has ${mode} approvals.`];
  if (job.task.eval) job.assertAllows("switch");
  const members = isRacing(root.task) ? [root, ...attemptsOf(root)] : root.withSubtasks;
  for (const { task } of members) {
    refuseApprovals(task.binding, mode);
    refuseUnenforced({ ...task.binding, policy: { ...task.binding.policy, mode } });
  }
  const kinds = isLooser(mode, binding.policy.mode) ? MAY_SETTLE[mode] : [];
  journal.append(
    ...members.flatMap((member): NewEvent[] => [
      { type: "task.approvals_changed", task: member.task.id, mode, by, relayed: member !== root },
      ...settle(member, kinds, by),
    ]),
  );
  for (const member of members) scheduler.wake(member);
  const left = mode === "auto" ? members.flatMap(({ approvals }) => approvals) : [];
  return [
    ...(binding.sandbox.backend === "none" ? [noSandboxNotice(mode)] : []),
    ...left.map((approval) => `${approval.alias} still waits for your answer.`),
  ];
}

function settle(job: Job, kinds: Approval["kind"][], by: Actor): NewEvent[] {
  const settled = job.approvals.filter(
    ({ kind, call }) => kinds.includes(kind) && (call !== null || kind === "host"),
  );
  const events = withdrawals(job, settled);
  if (settled.length === 0 || job.task.waitsFor !== "approval") return events;
  const next = job.approvals.find((approval) => !settled.includes(approval));
  return [...events, next ? job.waiting("approval", waitingReason(next)) : job.moved("queued", null, by)];
}
