import type { TaskHandle } from "./task-handle.ts";
import type { StoreCommit } from "../services/index/client.ts";

/** An agent's files as they are now. A checkpoint brings them through the control channel, and only what changed. */
export async function workspaceOf(handle: TaskHandle): Promise<StoreCommit> {
  return { store: handle.store.folder, commit: await handle.workspace.latestCheckpoint() };
}
