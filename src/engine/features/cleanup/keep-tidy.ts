import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "../../base/locks.ts";
import type { Engine } from "../../server/engine.ts";
import { freeWorkspaces } from "./archive.ts";
import { lookForLanded } from "./lookout.ts";
import { finishRemovals } from "./remove.ts";

/** Whatever deletes a workspace holds this, so that no two of them open the same one. */
export const deletions = new Mutex();

const LOOK_EVERY_MS = 10_000;
const PATIENCE_MS = 2000;

const report = (error: unknown): void => console.error("Could not tidy up:", error);

/** Until `stop`, looks for tasks that have landed, and frees their workspaces. */
export function keepTidy(engine: Engine, stop: AbortSignal): void {
  const { journal, scheduler } = engine;
  async function free(task: string): Promise<void> {
    await setImmediate();
    const job = scheduler.jobOf(task);
    if (stop.aborted || !job.task.archived) return;
    const kept = await freeWorkspaces(job);
    journal.append(...kept.map((sentence) => job.finding(sentence)));
  }
  journal.onEvent((event) => {
    if (event.type === "land.noticed" || event.type === "land.finished")
      deletions.run(() => free(event.task)).catch(report);
  });

  async function patrol(): Promise<void> {
    await deletions.run(() => finishRemovals(engine)).catch(report);
    while (!stop.aborted) {
      await lookForLanded(engine).catch(report);
      await sleep(LOOK_EVERY_MS, undefined, { ref: false });
    }
  }
  void patrol();
}

/** Before tasks are shown. A long look goes on behind the answer. */
export async function catchUpOnLandings(engine: Engine, project?: string): Promise<void> {
  await Promise.race([
    lookForLanded(engine, project).catch(report),
    sleep(PATIENCE_MS, undefined, { ref: false }),
  ]);
}
