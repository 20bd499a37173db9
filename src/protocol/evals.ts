// Eval runs as the journal holds them. `eval-report.ts` sums one up.
import { z } from "zod";
import type { JournalEvent } from "./events.ts";
import { isActive, isFinished, type Project, type State, type Task } from "./state.ts";
import { dollars } from "./text.ts";
import { BlobId, CommitId, Id } from "./values.ts";

/** Marks a task as an eval's. Such a task is cut off from all that came after its base, and is on no daily list. */
export const EvalPart = z.object({
  /** The run, or the `eval make` that it serves. */
  run: Id,
  case: z.string(),
  /** A place in the run's `agents`. Null for a task without an agent, whose sandboxes try the case itself. */
  agent: z.int().nullable(),
});
export type EvalPart = z.infer<typeof EvalPart>;

export const EvalSetup = z.object({
  id: Id,
  /** Such as `r3`. */
  alias: z.string(),
  /** A digest of the cases and the agents. A request with the same one resumes the run. */
  key: z.string(),
  /** The repository that it was started in, or else the folder. */
  root: z.string(),
  /** The cases' file, on the client's machine. */
  file: z.string(),
  cases: z.array(z.string()),
  /** `proposed`: with instructions that its file does not have. */
  agents: z.array(z.object({ agent: z.string(), model: z.string(), proposed: z.boolean() })),
  /** The budget of all its tasks together. */
  usd: z.number(),
});
export type EvalSetup = z.infer<typeof EvalSetup>;

export const EvalResult = z.object({
  case: z.string(),
  /** A place in the run's `agents`. */
  agent: z.int(),
  /**
   * Only `solved` and `failed` say anything of the agent. `broken`: the case or its environment does not work.
   * `unfinished`: a budget, the model's service or the person stopped it. `ungraded`: a prediction that only
   * SWE-bench's harness can judge.
   */
  outcome: z.enum(["solved", "failed", "broken", "unfinished", "ungraded"]),
  reason: z.string().nullable(),
  /** The task whose log shows how it came about. */
  task: z.object({ id: Id, alias: z.string() }).nullable(),
  /** The agent version of its last session. */
  version: BlobId.nullable(),
  /** The agent's files, in the store of the task's project. */
  work: CommitId.nullable(),
  /** Null when a model's price is not known. */
  usd: z.number().nullable(),
  turns: z.int(),
  seconds: z.number(),
});
export type EvalResult = z.infer<typeof EvalResult>;

export interface EvalRun extends EvalSetup {
  /** The latest for each case and agent. */
  results: EvalResult[];
  startedAt: number;
  updatedAt: number;
}

export function reduceEvals({ evals: runs, projects }: State, event: JournalEvent): State["evals"] {
  if (event.type === "project.moved") {
    const moved = Object.values(runs).filter(({ root }) => root === projects[event.project]?.root);
    return { ...runs, ...Object.fromEntries(moved.map((run) => [run.id, { ...run, root: event.root }])) };
  }
  if (event.type === "eval.started") {
    const { results = [], startedAt = event.at } = runs[event.run.id] ?? {};
    return { ...runs, [event.run.id]: { ...event.run, results, startedAt, updatedAt: event.at } };
  }
  if (event.type !== "eval.graded") return runs;
  const [run, { result }] = [runs[event.run], event];
  if (!run) return runs;
  const others = run.results.filter((each) => each.case !== result.case || each.agent !== result.agent);
  return { ...runs, [run.id]: { ...run, results: [...others, result], updatedAt: event.at } };
}

/** Resuming the run leaves such a result as it is. */
export function isSettled({ outcome }: EvalResult): boolean {
  return outcome !== "broken" && outcome !== "unfinished";
}

export function tasksOfRun({ tasks }: State, run: string): Task[] {
  return Object.values(tasks).filter((task) => task.eval?.run === run);
}

/** Not the clones that runs have made for SWE-bench's instances. */
export function ownProjects({ projects, tasks, evals }: State): Project[] {
  return Object.values(projects).filter(({ id, root }) => {
    const own = Object.values(tasks).filter(({ project }) => project === id);
    return own.length === 0 || own.some((task) => (evals[task.eval?.run ?? ""]?.root ?? root) === root);
  });
}

/** An eval that nobody resumes leaves its tasks paused, where no list shows them. A resume needs only their checkpoints. */
export function isOpen({ state, eval: part }: Task): boolean {
  return part ? isActive(state) : !isFinished(state);
}

export function spentByRun(state: State, run: string): number {
  return tasksOfRun(state, run).reduce((sum, { spent }) => sum + spent.usd, 0);
}

/** Why the run's tasks may send no further request, or null when they may. */
export function runBudgetProblem(state: State, run: string): string | null {
  const [limit = Infinity, spent] = [state.evals[run]?.usd, spentByRun(state, run)];
  if (spent < limit) return null;
  return `The eval's budget is used up (${dollars(spent)} of ${dollars(limit)}). Raise it with --budget.`;
}
