import type { State, Task } from "./state.ts";

/** One time that a task's work reached a branch of the person's. */
export interface Landing {
  /** Of the event that began or noticed it. */
  seq: number;
  into: string;
  /** Where the branch was afterwards. */
  commit: string;
  /** Where it was before, if `land` moved it. Null: it had no commit. */
  from?: string | null;
  /** The commit of the person's uncommitted changes, if they landed with the work. */
  included?: string;
  /** What an undo gives back to the task. */
  before: Pick<Task, "landed" | "landedAs" | "scriptsFrom" | "verified" | "changedTests">;
}

/** The latest landing that moved a branch and is not undone: in one project, or in any. */
export function lastLanding(state: State, project?: string): { task: Task; landing: Landing } | undefined {
  return Object.values(state.tasks)
    .filter((task) => task.project === (project ?? task.project))
    .flatMap((task) => task.landings?.map((landing) => ({ task, landing })) ?? [])
    .filter(({ landing }) => landing.from !== undefined)
    .sort((a, b) => a.landing.seq - b.landing.seq)
    .at(-1);
}

/** The task is done, and its work is the commit that it started from. */
export function changedNothing({ state, head, base, landed }: Task): boolean {
  return state === "done" && head !== null && head !== landed && head === base.commit;
}

/** Ends each refusal to land that the task's agent can do something about. */
export function resolveCommand(alias: string): string {
  return `pitwall land ${alias} --resolve`;
}
