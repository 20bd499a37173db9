import type { Gauge } from "./gauge.ts";

const MIB = 2 ** 20;
/** What a sandbox must leave free on the disk, whatever its quota. */
export const FREE_SPACE_FLOOR = 512 * MIB;
const FAST_WRITER_BYTES_PER_MS = MIB / 2;
const POLL_MS = { busy: 500, quiet: 4000, longest: 30_000 };
/** A walk of the workspace that nothing urgent calls for waits this many times as long as the last one took. */
const WALK_SPACING = 200;

/** Goes off when an excess reaches zero, and again each time that it has grown by a further step. */
class Alarm {
  private next = 0;
  /** How much more it takes to set it off. */
  headroom = 0;

  constructor(private readonly step: number) {}

  goesOffAt(excess: number): boolean {
    const reached = excess >= this.next;
    if (excess < 0) this.next = 0;
    else if (reached || excess + this.step < this.next) this.next = excess + this.step;
    this.headroom = this.next - excess;
    return reached;
  }
}

/**
 * Holds the disk quota by polling, since no limit in the kernel works without root. It asks for the disk's
 * free space, which is cheap, and walks the workspace only when that has moved.
 */
export class DiskWatch {
  private readonly overQuota: Alarm;
  private readonly underFloor = new Alarm(FREE_SPACE_FLOOR / 8);
  private lastFree: number | null = null;
  private movedSinceWalk = 0;
  private walk = { endedAt: 0, tookMs: 0 };

  constructor(
    private readonly gauge: Pick<Gauge, "freeSpace" | "workspaceSize">,
    private readonly quota: number,
    private readonly onFull: () => void,
  ) {
    this.overQuota = new Alarm(Math.max(quota / 20, 16 * MIB));
  }

  /** Polls until the gauge fails, which it does once the sandbox is gone. */
  start(delayMs = POLL_MS.busy): void {
    const poll = (): void =>
      void this.check().then(
        (moved) => this.start(this.delayAfter(moved)),
        () => undefined,
      );
    setTimeout(poll, delayMs).unref();
  }

  /** Returns whether the disk's free space has moved. */
  async check(): Promise<boolean> {
    const free = await this.gauge.freeSpace();
    if (!free) return false;
    const moved = Math.abs(free.workspace - (this.lastFree ?? 0));
    // A disk that was this full from the start is not the sandbox's doing, and would stop each new one too.
    if (this.lastFree === null) this.underFloor.goesOffAt(FREE_SPACE_FLOOR - free.least);
    this.lastFree = free.workspace;
    this.movedSinceWalk += moved;
    const isOverQuota = this.isWalkDue() && (await this.walkFindsExcess());
    if (this.underFloor.goesOffAt(FREE_SPACE_FLOOR - free.least) || isOverQuota) this.onFull();
    return moved > 0;
  }

  private isWalkDue(): boolean {
    if (this.movedSinceWalk >= this.overQuota.headroom / 2) return true;
    // What others delete can hide what this sandbox writes.
    return this.movedSinceWalk > 0 && Date.now() - this.walk.endedAt > this.walk.tookMs * WALK_SPACING;
  }

  private async walkFindsExcess(): Promise<boolean> {
    const startedAt = Date.now();
    const size = await this.gauge.workspaceSize();
    if (size === null) return false;
    this.walk = { endedAt: Date.now(), tookMs: Date.now() - startedAt };
    this.movedSinceWalk = 0;
    return this.overQuota.goesOffAt(size - this.quota);
  }

  /** As long as a fast writer would need to set off an alarm. */
  private delayAfter(moved: boolean): number {
    const headroom = Math.min(this.overQuota.headroom - this.movedSinceWalk, this.underFloor.headroom);
    const shortest = Math.max(moved ? POLL_MS.busy : POLL_MS.quiet, this.walk.tookMs * 4);
    return Math.min(Math.max(headroom / FAST_WRITER_BYTES_PER_MS, shortest), POLL_MS.longest);
  }
}
