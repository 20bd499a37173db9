import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "../../base/locks.ts";
import { type Handlers, steer } from "../../tasks/handlers.ts";
import { collectGarbage, type GcParts, sweepLeftovers } from "./gc.ts";
import { LandingScanner } from "./landings.ts";
import { archive, finishRemovals, freeWorkspaces, type RemovalParts, remove, unarchive } from "./remove.ts";

const SCAN_INTERVAL_MS = 10_000;
/** How long a command waits for a scan before it answers without it. */
const SCAN_WAIT_MS = 2000;

type CleanupParts = GcParts & Omit<RemovalParts, "landings">;

/** Archives tasks that have landed, frees their workspaces, and serves `archive`, `rm` and `gc`. */
export class Cleanup {
  private readonly landings: LandingScanner;
  /** Held by whatever deletes a workspace, so that no two of them open the same one. */
  private readonly deletions = new Mutex();

  readonly handlers = {
    "task.archive": ({ task, undo }, context) =>
      steer(context, task, (job) =>
        undo
          ? unarchive(job, context.caller.actor)
          : this.deletions.run(() => archive(job, context.caller.actor, this.parts.worktrees)),
      ),
    "task.remove": (params, context) =>
      this.deletions.run(async () => {
        const parts = { ...this.parts, landings: this.landings };
        return remove(parts, await context.job(params.task), params, context.caller.actor);
      }),
    gc: ({ dryRun = false }) => this.deletions.run(() => collectGarbage(this.parts, dryRun)),
  } satisfies Partial<Handlers>;

  constructor(private readonly parts: CleanupParts) {
    this.landings = new LandingScanner(parts);
  }

  /** Call it before any task runs. It works in the background until `stop`. */
  start(stop: AbortSignal): void {
    sweepLeftovers(this.parts);
    this.parts.journal.onEvent((event) => {
      if (event.type === "land.noticed" || event.type === "land.finished")
        this.deletions.run(() => this.freeIfArchived(event.task, stop)).catch(logError);
    });
    void this.poll(stop);
  }

  /** Scans now. A long scan continues after this has resolved. */
  async checkForLandings(project?: string): Promise<void> {
    await Promise.race([
      this.landings.scan(project).catch(logError),
      sleep(SCAN_WAIT_MS, undefined, { ref: false }),
    ]);
  }

  private async poll(stop: AbortSignal): Promise<void> {
    await this.deletions.run(() => finishRemovals(this.parts)).catch(logError);
    while (!stop.aborted) {
      await this.landings.scan().catch(logError);
      await sleep(SCAN_INTERVAL_MS, undefined, { ref: false });
    }
  }

  private async freeIfArchived(task: string, stop: AbortSignal): Promise<void> {
    const { journal, scheduler, worktrees } = this.parts;
    await setImmediate();
    const job = scheduler.jobOf(task);
    if (stop.aborted || !job.task.archived) return;
    const kept = await freeWorkspaces(job, worktrees);
    journal.append(...kept.map((sentence) => job.finding(sentence)));
  }
}

function logError(error: unknown): void {
  console.error("Cleanup failed:", error);
}
