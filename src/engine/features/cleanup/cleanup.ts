import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import type { JournalEvent } from "../../../protocol/events.ts";
import { rootOf } from "../../../protocol/plan.ts";
import { executionOf } from "../../../protocol/state.ts";
import { Mutex } from "../../base/locks.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { type Handlers, steer } from "../../tasks/handlers.ts";
import { removeBranch } from "../../tasks/task-branch.ts";
import { collectGarbage, findLeftoverVolumes, type GcParts, placeOf, sweepLeftovers } from "./gc.ts";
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
  /** The Docker engines that have been searched for leftovers. */
  private readonly swept = new Set<string>();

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
      // Not at the start, when Docker may be down, or on a host that nobody has asked for.
      if (event.type === "check.started" || (event.type === "task.moved" && event.state === "running"))
        this.sweepDockerOf(event.task, stop).catch(logError);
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
    for (const task of landedButNotFreed(this.parts.journal))
      await this.deletions.run(() => this.freeIfArchived(task, stop)).catch(logError);
    while (!stop.aborted) {
      await this.landings.scan().catch(logError);
      await sleep(SCAN_INTERVAL_MS, undefined, { ref: false });
    }
  }

  private async sweepDockerOf(task: string, stop: AbortSignal): Promise<void> {
    const job = this.parts.scheduler.jobOf(task);
    if (job.task.binding.sandbox.backend !== "docker" || this.swept.has(placeOf(job.task))) return;
    this.swept.add(placeOf(job.task));
    // The task itself says so if Docker does not answer.
    const remove = await findLeftoverVolumes(this.parts, job).catch(() => null);
    if (remove) await this.deletions.run(() => remove(stop));
    else this.swept.delete(placeOf(job.task));
  }

  private async freeIfArchived(task: string, stop: AbortSignal): Promise<void> {
    const { journal, scheduler, worktrees } = this.parts;
    await setImmediate();
    const job = scheduler.jobOf(task);
    const isStopping = (): boolean => stop.aborted;
    if (isStopping() || !job.task.archived) return;
    // Before the workspaces, since those tell the next engine that something is left to do.
    await removeBranch(job);
    const kept = await freeWorkspaces(job, worktrees);
    // A stop may be why they stayed, and the next engine tries again.
    if (!isStopping()) journal.append(...kept.map((sentence) => job.finding(sentence)));
  }
}

/** The tasks whose landing the last engine did not get to clear up after. Where a workspace had to stay, a finding says so. */
function landedButNotFreed(journal: Journal): string[] {
  const { state } = journal;
  const holders = Object.values(state.tasks).filter((task) => executionOf(state, task)?.workspaceName);
  return [...new Set(holders.map((task) => rootOf(state, task)))].flatMap(({ id, archived, landed }) => {
    if (!archived || landed === null) return [];
    const last = (type: JournalEvent["type"]): number => journal.eventsOfType(id, type).at(-1)?.seq ?? 0;
    const landedAt = Math.max(last("land.finished"), last("land.noticed"));
    return landedAt > Math.max(last("task.flagged"), last("task.archived")) ? id : [];
  });
}

function logError(error: unknown): void {
  console.error("Cleanup failed:", error);
}
