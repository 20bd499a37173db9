import path from "node:path";
import { isRoot } from "../../../protocol/kinds.ts";
import type { Task } from "../../../protocol/state.ts";
import type { Drift } from "../../../protocol/views.ts";
import type { Job, Source } from "../job.ts";
import { latestSource } from "./sources.ts";

/** How far behind each of one project's tasks is. Nothing is fetched, and tasks with one source share a look at it. */
export async function driftOf(jobs: Job[]): Promise<Record<string, Drift>> {
  const sources = new Map<string, Source | null>();
  const drift: Record<string, Drift> = {};
  for (const job of jobs.filter(({ task }) => isOpen(task))) {
    const { task, repo, journal } = job;
    const key = JSON.stringify([task.base.follows, task.base.branch]);
    if (!sources.has(key))
      sources.set(key, await latestSource({ state: journal.state, repo }, task).catch(() => null));
    const source = sources.get(key);
    if (!source) continue;
    drift[task.id] = { behind: await countBehind(job, source.commit), of: source.name };
  }
  return drift;
}

async function countBehind({ task, repo, store }: Job, tip: string): Promise<number> {
  if (tip === task.base.commit) return 0;
  // The new commits are in the person's repository, and the task's own in the store.
  const env = { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(path.join(store.folder, "objects")) };
  return Number(
    (await repo.attempt(["rev-list", "--count", tip, "--not", task.head ?? task.base.commit], { env }))
      .stdout,
  );
}

function isOpen(task: Task): boolean {
  const { state, head, landed } = task;
  return isRoot(task) && state !== "cancelled" && !(state === "done" && (head === null || landed === head));
}
