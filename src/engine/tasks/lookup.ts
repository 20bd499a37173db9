import { Failure, UsageError } from "../../protocol/failure.ts";
import { matchTasks } from "../../protocol/match.ts";
import { rootOf } from "../../protocol/plan.ts";
import type { State, Task } from "../../protocol/state.ts";
import { findRoot } from "../services/git/checkout.ts";

const CANDIDATES_SHOWN = 8;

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
