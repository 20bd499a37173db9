import { type TaskOutcome, type TaskView, taskView } from "../../../protocol/views.ts";
import { findRoot } from "../../services/git/checkout.ts";
import type { Job } from "../../tasks/job.ts";
import type { Connection } from "../connection.ts";

// What the handlers of commands about one task share.

export function viewOf({ journal, task }: Job): TaskView {
  return taskView(journal.state, task);
}

/** Acts on the task that a command names, and answers with how it then stands. */
export async function onTask<Result>(
  connection: Connection,
  task: string,
  act: (job: Job) => Promise<Result>,
): Promise<Result & { task: TaskView }> {
  const job = await connection.job(task);
  return { ...(await act(job)), task: viewOf(job) };
}

export function steer(
  connection: Connection,
  task: string,
  act: (job: Job) => string[] | Promise<string[]>,
): Promise<TaskOutcome> {
  return onTask(connection, task, async (job) => ({ notices: await act(job) }));
}

/** The repository of a task, or without one the caller's. */
export async function rootFor(connection: Connection, task?: string): Promise<string> {
  return task === undefined ? findRoot(connection.caller.cwd) : (await connection.job(task)).project.root;
}
