import type { Job } from "./task-handle.ts";

/**
 * The agent's work is committed, and nothing calls it back. Its workspace no longer matters then, and news of
 * that would cost a turn and another check: for ever, where the workspace has to make room for each check.
 */
export function hasHandedIn({ execution, task }: Job): boolean {
  return execution.candidate !== null && task.news.length === 0;
}
