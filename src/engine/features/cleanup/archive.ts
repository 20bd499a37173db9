import { Failure, messageOf } from "../../../protocol/failure.ts";
import { isFinished } from "../../../protocol/state.ts";
import type { Actor } from "../../../protocol/values.ts";
import type { Job } from "../../tasks/job.ts";
import { removeWorktree } from "../editor/remove.ts";

/** The task's own job, and that of every subtask that it ever had. */
export function familyOf(job: Job): Job[] {
  const { journal, scheduler } = job;
  const children = Object.values(journal.state.tasks).filter(({ parent }) => parent === job.task.id);
  return [job, ...children.map(({ id }) => scheduler.jobOf(id))];
}

export function refuseUnlessOver(job: Job, verb: string): void {
  const { task, root } = job;
  if (task.parent !== null)
    throw new Failure("failed", `${task.alias} is a subtask. You can ${verb} only ${root.alias} as a whole.`);
  const open = familyOf(job).find((member) => !isFinished(member.task.state))?.task;
  if (open)
    throw new Failure(
      "failed",
      `${open.alias} is ${open.state}. To ${verb} ${task.alias}, let it finish, or run \`pitwall cancel ${open.alias}\` first.`,
    );
}

export async function archive(job: Job, by: Actor): Promise<string[]> {
  refuseUnlessOver(job, "archive");
  if (!job.task.archived) job.journal.append({ type: "task.archived", task: job.task.id, by });
  return freeWorkspaces(job);
}

export function unarchive({ task, journal }: Job, by: Actor): string[] {
  if (!task.archived) return [`${task.alias} was not archived.`];
  journal.append({ type: "task.unarchived", task: task.id, by });
  return [];
}

/** Their sandboxes and services end with them. Returns a sentence for each workspace that has to stay. */
export async function freeWorkspaces(job: Job): Promise<string[]> {
  const worktree = await removeWorktree(job).catch(messageOf);
  const kept = worktree === null ? [] : [worktree];
  for (const member of familyOf(job)) {
    await cameToRest(member);
    if (member.execution.workspaceName === null) continue;
    const reason = await member.workspace.discard().catch(messageOf);
    if (reason !== null) kept.push(`${member.task.alias}'s workspace stays: ${reason}`);
  }
  return kept;
}

/** Waits for a finished task's last step. One that was reopened meanwhile could keep the caller for hours. */
export async function cameToRest(job: Job): Promise<void> {
  if (isFinished(job.task.state)) await job.scheduler.idle(job);
}
