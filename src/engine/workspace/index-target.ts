import type { Job } from "./task-handle.ts";
import type { Commit } from "../services/index/questions.ts";

/** An agent's files as they are now. A checkpoint brings them through the control channel, and only what changed. */
export async function workspaceOf(job: Job): Promise<Commit> {
  return { store: job.store.folder, commit: await job.workspace.latestCheckpoint() };
}
