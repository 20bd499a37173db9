import { Failure } from "../../protocol/failure.ts";
import { diskFull } from "../services/journal/trouble.ts";
import { isGone } from "../services/git/checkout.ts";
import type { Job } from "../workspace/task-handle.ts";

/** What on this machine keeps a task from taking any step, and how to clear it. */
export function obstacleTo({ engine, project, root }: Job): string | null {
  if (!engine.journal.reserve.hasRoom()) return diskFull(engine.folders.state);
  if (!isGone(project.root)) return null;
  return `The repository ${project.root} is gone. The work is kept: see \`pitwall diff ${root.alias}\`. Go to where you moved it, or to a new clone, and its tasks follow.`;
}

export function refuseObstacle(job: Job): void {
  const obstacle = obstacleTo(job);
  if (obstacle !== null) throw new Failure("failed", obstacle);
}
