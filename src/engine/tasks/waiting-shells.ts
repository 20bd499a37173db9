import type { Job } from "../workspace/task-handle.ts";

/** Pairing tasks wait outside the pool. As many as it has slots keep their sandboxes: those last worked on. */
export async function limitWaitingShells(latest: Job): Promise<void> {
  if (!waitsWithShell(latest)) return;
  const surplus = latest.engine.scheduler.jobs
    .filter((job) => job !== latest && waitsWithShell(job))
    .sort((a, b) => b.task.updatedAt - a.task.updatedAt)
    .slice(latest.task.binding.maxAgents - 1);
  await Promise.all(surplus.map(({ workspace }) => workspace.close()));
}

function waitsWithShell({ task, workspace }: Job): boolean {
  return task.mode === "pairing" && task.state === "waiting" && workspace.isOpen;
}
