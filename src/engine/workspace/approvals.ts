import { randomUUID } from "node:crypto";
import type { NewEvent } from "../../protocol/events.ts";
import { APPROVAL_VERBS } from "../../protocol/present/narration.ts";
import type { Approval, OpenCall } from "../../protocol/state.ts";
import { headline } from "../../protocol/text.ts";
import type { ApprovalRequest, Note } from "../../protocol/values.ts";
import type { Review } from "../runtimes/builtin/tools/tool.ts";
import { sharedMemoryOf } from "../services/memory/shared.ts";
import type { Job } from "./task-handle.ts";

type Question = Pick<ApprovalRequest, "kind" | "subject" | "detail" | "reason"> & Partial<ApprovalRequest>;

/** The event that puts a question before the person. The loop then lets the task wait; only the journal remembers why. */
export function question(job: Job, asked: Question): Extract<NewEvent, { type: "approval.requested" }> {
  const alias = `a${job.engine.journal.state.counts.approvals + 1}`;
  return {
    type: "approval.requested",
    ...job.ids,
    approval: { call: null, cwd: null, always: [], ...asked, id: randomUUID(), alias },
  };
}

function ask(job: Job, asked: Question): string {
  const requested = question(job, asked);
  if (asked.proposal) job.engine.journal.append(requested);
  else job.waitFor("approval", waitingReason(requested.approval), requested);
  return requested.approval.id;
}

export function askAboutCall(job: Job, call: OpenCall, review: Review, shellFolder: string): void {
  const { kind, subject, detail, reason, always } = review;
  ask(job, {
    call: call.id,
    kind,
    subject,
    detail,
    reason,
    always,
    cwd: kind === "command" && !review.outsideShell ? shellFolder : null,
  });
}

export function askAboutHost(job: Job, rule: string): string {
  const { step } = job.execution;
  const { scheduler } = job.engine;
  if (job.task.state === "running") {
    job.workspace.offerSlot(() => {
      scheduler.interrupt(job, "an earlier call was stopped while it waited for a host.");
      return scheduler.idle(job);
    });
  }
  const cause = step?.label ? `\`${headline(step.label, 120)}\`` : "Something in the sandbox";
  const reason = `${cause} wants a host that is new to this project. Allowing it once holds for this task.`;
  return ask(job, {
    call: null,
    kind: "host",
    subject: rule,
    detail: null,
    reason,
    always: [rule],
    cwd: null,
  });
}

/** The task does not wait for this one. */
export function proposeNote(
  job: Job,
  scope: "project" | "agent",
  { kind, text }: Pick<Note, "kind" | "text">,
): void {
  const { engine, project } = job;
  const proposal = { scope, kind, text: engine.secrets.mask(text) };
  const subject = `${kind}: ${proposal.text}`;
  if (Object.values(engine.journal.state.approvals).some((pending) => pending.subject === subject)) return;
  const { file } = sharedMemoryOf(scope, engine.folders, project.root);
  const reason = `Allowing it adds this to ${file}, which ${scope === "project" ? "this project's" : "all your"} later tasks read.`;
  ask(job, { call: null, kind: "memory", subject, detail: null, proposal, reason, always: [], cwd: null });
}

export function waitingReason({ alias, kind, subject, reason }: ApprovalRequest): string {
  if (kind === "question") return `The agent asks (${alias}): ${headline(subject, 200)}`;
  if (kind === "check") return `${reason.split(/(?<=\.) /)[0] ?? ""} See approval ${alias}.`;
  if (kind === "plan") return `A plan of ${subject} waits for your approval (${alias}).`;
  return `Approval ${alias} is needed to ${APPROVAL_VERBS[kind]} \`${headline(subject, 80)}\`.`;
}

export function withdrawal(job: Job, { id, alias }: Approval): NewEvent {
  return { type: "approval.withdrawn", ...job.ids, approval: id, alias };
}
