import type { Job } from "../../workspace/task-handle.ts";
import { serverTools } from "./mcp/definitions.ts";
import { startSession } from "./sessions.ts";
import { takeTurn } from "./turn.ts";

/**
 * A task's first request needs no sandbox, unless the agent must hear how a set-up went. The first task of its kind
 * still waits, so that no reply is paid for where no sandbox can start.
 */
export function mayHaveHeadStart(job: Job): boolean {
  const { session, execution, setup, engine } = job;
  return !session && execution.workspace === "empty" && setup === null && engine.sandboxes.isProven(job);
}

/** Lets the model think while the sandbox starts and the clone is made. */
export async function takeHeadStart(job: Job, signal: AbortSignal): Promise<void> {
  const opening = job.workspace.open(signal);
  const asking = async (): Promise<void> => {
    await startSession(job, undefined, await serverTools(job, opening, signal));
    if (job.session && job.task.state === "running") await takeTurn(job, job.session, signal);
  };
  // Neither may outlive this step.
  for (const outcome of await Promise.allSettled([opening, asking()]))
    if (outcome.status === "rejected") throw outcome.reason;
}
