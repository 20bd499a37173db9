import { Failure } from "../../protocol/failure.ts";
import { isCoordinating } from "../../protocol/plan.ts";
import { isActive, isFinished } from "../../protocol/state.ts";
import type { Actor } from "../../protocol/values.ts";
import { withdrawal } from "../workspace/approvals.ts";
import type { Job } from "./job.ts";
import { wakeParent } from "./plans/coordinator.ts";

// How a person stops a task, and with it its open subtasks. Each returns the notices to show them.

const INTERRUPTED = "Interrupted. Send an instruction, or resume.";

export function interrupt(job: Job, by: Actor): string[] {
  refuseFinished(job, "interrupt");
  const agents = job.withSubtasks.filter(({ task }) => !isCoordinating(task) && !isFinished(task.state));
  const busy = agents.filter(
    ({ task, execution, session, approvals }) =>
      isActive(task.state) ||
      execution.step !== null ||
      Boolean(session?.calls.length) ||
      approvals.length > 0,
  );
  if (busy.length === 0)
    return [`${job.task.alias} is ${job.task.state}, and doing nothing that could be interrupted.`];
  for (const agent of busy) interruptAgent(agent, by);
  // Otherwise the plan would start other subtasks in their places.
  if (
    isCoordinating(job.task) &&
    job.task.state === "running" &&
    !busy.some(({ task }) => isActive(task.state))
  ) {
    job.journal.append(job.waiting("instruction", INTERRUPTED, by));
    job.scheduler.stopWaiting(job);
  }
  return [];
}

function interruptAgent(job: Job, by: Actor): void {
  const { journal, scheduler } = job;
  const { state, messages } = job.task;
  withdrawQuestions(job);
  scheduler.interrupt(job, "the developer interrupted you.");
  if (state === "paused") return;
  if (messages.some(({ kind }) => kind === "instruction")) {
    if (state === "waiting") journal.append(job.moved("queued", null, by));
    scheduler.wake(job);
  } else {
    journal.append(job.waiting("instruction", INTERRUPTED, by));
  }
}

export async function pause(job: Job, by: Actor): Promise<string[]> {
  const { journal, scheduler } = job;
  refuseFinished(job, "pause");
  if (job.task.state === "paused") return [`${job.task.alias} is already paused.`];
  const members = job.withSubtasks.filter(({ task }) => isActive(task.state) || task.state === "waiting");
  const resting = members.filter(({ task }) => task.state === "waiting");
  journal.append(...members.map((member) => member.moved("paused", `Paused by ${by.name}.`, by)));
  for (const member of members) scheduler.stopWaiting(member);
  await Promise.all(resting.map(({ workspace }) => workspace.rest()));
  return [];
}

export async function cancel(job: Job, by: Actor): Promise<string[]> {
  const { journal, scheduler } = job;
  if (job.task.state === "cancelled") return [`${job.task.alias} is already cancelled.`];
  // Cancelling a subtask that has failed drops it from the plan.
  if (job.task.state === "failed" && job.kind.destination === "parent")
    journal.append(job.moved("queued", null, by));
  refuseFinished(job, "cancel");
  const members = job.withSubtasks.filter(({ task }) => !isFinished(task.state));
  for (const member of members) {
    withdrawQuestions(member);
    scheduler.interrupt(member, "the developer cancelled the task.");
  }
  journal.append(...members.map((member) => member.moved("cancelled", `Cancelled by ${by.name}.`, by)));
  await Promise.all(members.map((member) => scheduler.idle(member).then(() => member.workspace.rest())));
  wakeParent(job);
  return [];
}

function withdrawQuestions(job: Job): void {
  job.journal.append(...job.approvals.map((approval) => withdrawal(job, approval)));
}

function refuseFinished({ task: { alias, state } }: Job, verb: string): void {
  if (isFinished(state))
    throw new Failure("failed", `${alias} is already ${state}, so there is nothing to ${verb}.`);
}
