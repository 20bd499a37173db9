import type { CommandName, Params, Results } from "../../protocol/commands.ts";
import { type TaskOutcome, type TaskView, taskView } from "../../protocol/views.ts";
import { findRoot } from "../services/git/checkout.ts";
import type { Caller, Job } from "./job.ts";

// What a command's handler is given, whether it is the server's own or a feature's.

export interface CommandContext {
  readonly caller: Caller;
  /** Aborted when the client has disconnected. */
  readonly gone: AbortSignal;
  /** Finds a task by its alias, its id or words of its title. */
  job(name: string): Promise<Job>;
}

export type Handlers<Context = CommandContext> = {
  [Name in CommandName]: (params: Params<Name>, context: Context) => Results[Name] | Promise<Results[Name]>;
};

export function viewOf({ journal, task }: Job): TaskView {
  return taskView(journal.state, task);
}

/** Acts on the task that a command names, and adds its new status to the result. */
export async function onTask<Result>(
  context: CommandContext,
  task: string,
  act: (job: Job) => Promise<Result>,
): Promise<Result & { task: TaskView }> {
  const job = await context.job(task);
  return { ...(await act(job)), task: viewOf(job) };
}

/** Like `onTask`, for an action that returns only notices. */
export function steer(
  context: CommandContext,
  task: string,
  act: (job: Job) => string[] | Promise<string[]>,
): Promise<TaskOutcome> {
  return onTask(context, task, async (job) => ({ notices: await act(job) }));
}

/** The repository of a task, or without one the caller's. */
export async function rootFor(context: CommandContext, task?: string): Promise<string> {
  return task === undefined ? findRoot(context.caller.cwd) : (await context.job(task)).project.root;
}
