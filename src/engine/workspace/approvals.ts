import { randomUUID } from "node:crypto";
import type { NewEvent } from "../../protocol/events.ts";
import { APPROVAL_VERBS } from "../../protocol/present/narration.ts";
import { headline } from "../../protocol/text.ts";
import type { ApprovalRequest, Note } from "../../protocol/values.ts";
import { sharedMemoryOf } from "../services/memory-file.ts";
import type { TaskHandle } from "./task-handle.ts";

type Question = Pick<ApprovalRequest, "kind" | "subject" | "detail" | "reason"> & Partial<ApprovalRequest>;

/** The event that puts a question before the person. The loop then lets the task wait; only the journal remembers why. */
export function question(
  handle: TaskHandle,
  asked: Question,
): Extract<NewEvent, { type: "approval.requested" }> {
  const alias = `a${handle.journal.state.counts.approvals + 1}`;
  return {
    type: "approval.requested",
    ...handle.ids,
    approval: { call: null, cwd: null, always: [], ...asked, id: randomUUID(), alias },
  };
}

/** Asks whether the work may pass in spite of `problem`. An unattended task fails over it instead. */
export function askToWaive(handle: TaskHandle, problem: string, asked: Question): NewEvent[] {
  if (!handle.kind.unattended) return [question(handle, asked)];
  const reason = `${problem} Only you could allow that, and ${handle.task.alias} does not ask.`;
  return handle.task.state === "running" ? [handle.moved("failed", reason)] : [];
}

export function askAboutHost(handle: TaskHandle, rule: string, label = handle.execution.step?.label): string {
  if (handle.task.state === "running")
    handle.workspace.offerSlot(() =>
      handle.stopStep("an earlier call was stopped while it waited for a host."),
    );
  const cause = label ? `\`${headline(label, 120)}\`` : "Something in the sandbox";
  const reason = `${cause} wants a host that is new to this project. Allowing it once holds for this task.`;
  const asked = question(handle, { kind: "host", subject: rule, detail: null, reason, always: [rule] });
  handle.waitFor("approval", waitingReason(asked.approval), asked);
  return asked.approval.id;
}

/** The task does not wait for this one. */
export function proposeNote(
  handle: TaskHandle,
  scope: "project" | "agent",
  { kind, text }: Pick<Note, "kind" | "text">,
): void {
  const { secrets, journal, folders, project } = handle;
  if (handle.task.eval) return;
  const proposal = { scope, kind, text: secrets.mask(text) };
  const subject = `${kind}: ${proposal.text}`;
  if (Object.values(journal.state.approvals).some((pending) => pending.subject === subject)) return;
  const { file } = sharedMemoryOf(scope, folders, project.root);
  const reason = `Allowing it adds this to ${file}, which ${scope === "project" ? "this project's" : "all your"} later tasks read.`;
  journal.append(question(handle, { kind: "memory", subject, detail: null, proposal, reason }));
}

export function waitingReason({ alias, kind, subject, reason }: ApprovalRequest): string {
  if (kind === "question") return `The agent asks (${alias}): ${headline(subject, 200)}`;
  if (kind === "check") return `${reason.split(/(?<=\.) /)[0] ?? ""} See approval ${alias}.`;
  if (kind === "environment") return `The agent proposes how the project is set up and checked (${alias}).`;
  if (kind === "plan") return `A plan of ${subject} waits for your approval (${alias}).`;
  return `Approval ${alias} is needed to ${APPROVAL_VERBS[kind]} \`${headline(subject, 80)}\`.`;
}

export function withdrawals(handle: TaskHandle, approvals = handle.approvals): NewEvent[] {
  return approvals.map(({ id, alias }) => ({
    type: "approval.withdrawn",
    ...handle.ids,
    approval: id,
    alias,
  }));
}
