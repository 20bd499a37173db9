import type { CommandName, Params, Results } from "../../protocol/commands.ts";
import { Failure, UsageError } from "../../protocol/failure.ts";
import { matchTasks } from "../../protocol/match.ts";
import { rootOf } from "../../protocol/plan.ts";
import type { State, Task } from "../../protocol/state.ts";
import { type TaskOutcome, type TaskView, taskView } from "../../protocol/views.ts";
import { findRoot } from "../services/git/checkout.ts";
import type { Caller, Job } from "./job.ts";

// What a command's handler is given, whether it is the server's own or a feature's.

const CANDIDATES_SHOWN = 8;

export interface CommandContext {
  readonly caller: Caller;
  /** Aborted when the client has disconnected. */
  readonly gone: AbortSignal;
  /** Finds a task by its alias, its id or words of its title. */
  job(name: string): Promise<Job>;
  /** The task as a reply shows it, with the overlaps that are known. No action waits for a comparison. */
  view(job: Job): TaskView;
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
  return { ...(await act(job)), task: context.view(job) };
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

/** Finds a task by alias or id, or else by words about it, looking in the current project first. */
export async function findTask(state: State, name: string, cwd: string): Promise<Task> {
  const tasks = Object.values(state.tasks);
  const wanted = name.trim().toLowerCase();
  // A subtask that was split has had two tasks under one alias, and the later one is meant.
  const exact = tasks.findLast(({ id, alias }) => wanted === alias.toLowerCase() || wanted === id);
  if (exact && rootOf(state, exact).removal)
    throw new UsageError(`${exact.alias} was removed. \`pitwall why\` still knows its commits.`);
  if (exact) return exact;

  const unstarted = tasks.flatMap(
    ({ alias, plan }) => plan?.entries.filter(({ id }) => wanted === `${alias}/${id}`.toLowerCase()) ?? [],
  )[0];
  if (unstarted)
    throw new Failure(
      `${name} has not started${unstarted.needs.length > 0 ? `; it needs ${unstarted.needs.join(", ")}` : ""}. What you say to its task reaches it too.`,
    );

  const root = await findRoot(cwd).catch(() => null);
  const nearby = matchTasks(
    tasks.filter(({ project }) => root === null || state.projects[project]?.root === root),
    name,
  );
  const [only, ...others] = nearby;
  if (only && others.length === 0) return only;

  const listed = (some: Task[]): string =>
    some
      .slice(-CANDIDATES_SHOWN)
      .map(({ alias, title }) => `\n  ${alias}  ${title}`)
      .join("");
  if (only)
    throw new UsageError(`"${name}" matches ${nearby.length} tasks. Name one by its id:${listed(nearby)}`);
  const matches = matchTasks(tasks, name);
  if (matches.length > 0)
    throw new UsageError(
      `No task of this project matches "${name}". Name one from another project by its id:${listed(matches)}`,
    );
  throw new UsageError(`No task matches "${name}". \`pitwall status --all\` lists the tasks.`);
}
