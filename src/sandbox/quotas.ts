import type { Duplex } from "node:stream";
import type { Limit, Limits, Quotas } from "./backend.ts";
import { Channel } from "./channels.ts";
import type { Sandbox } from "./sandbox.ts";
import { unlessAborted } from "./unless-aborted.ts";

const MIB = 2 ** 20;
/** What a sandbox must leave free on the disk, whatever its quota. */
export const FREE_SPACE_FLOOR = 512 * MIB;
/** A slower reading is not waited for. What it finds is reported the next time. */
const READING_TIMEOUT_MS = 5000;

export const POLLED_DISK: Limits["disk"] = {
  enforced: true,
  how: `polled, so a fast writer overshoots; ${FREE_SPACE_FLOOR / 2 ** 20} MiB of the disk must stay free`,
};

/** Forks only for `df` and `du`, and only while there is room: a bash that cannot fork stalls, then exits. */
const METER_SCRIPT = `
trap : TERM
at_limit() { ((max_processes)) && set -- /proc/[0-9]*/task/* && (($# + 2 > max_processes)); }
show() { for file; do while read -r line; do echo "$line"; done <"/sys/fs/cgroup/$file"; done; }
while IFS= read -rd '' verb; do
  case $verb in
    id) echo $$ ;;
    memory) show memory.events memory/memory.oom_control ;;
    processes) show pids.events pids/pids.events; at_limit && echo at_limit ;;
    free) at_limit || df -Pk . "$HOME" ;;
    used) at_limit || du -skx . ;;
  esac 2>/dev/null
  printf '\\0'
done`;

const FAST_WRITER_BYTES_PER_MS = MIB / 2;
const POLL_MS = { busy: 500, quiet: 4000, longest: 30_000 };
/** A walk that is not urgent waits this many times as long as the last one took. */
const WALK_BACKOFF = 200;

export type QuotaWatch = Pick<Sandbox, "limitsHit" | "onDiskFull" | "diskUse">;

/** Reports the quotas that a sandbox hits. */
export function watchQuotas(meter: UsageMeter, quotas: Quotas, limits: Limits): QuotaWatch {
  const hit = new Set<Limit>();
  const listeners: (() => void)[] = [];
  const disk = new DiskWatch(meter, quotas.diskBytes, () => {
    hit.add("disk");
    for (const listener of listeners) listener();
  });
  disk.start();

  const counts = { memory: 0, processes: 0 };
  function count(limit: keyof typeof counts, total: number): void {
    if (total > counts[limit]) hit.add(limit);
    counts[limit] = total;
  }

  async function read(): Promise<void> {
    if (limits.memory.enforced) count("memory", await meter.memoryKills());
    if (limits.processes.enforced) {
      const processes = await meter.processes();
      if ("refused" in processes) count("processes", processes.refused);
      else if (processes.atLimit) hit.add("processes");
    }
    await disk.check();
  }

  return {
    onDiskFull: (listener) => void listeners.push(listener),
    async diskUse() {
      const [free, workspace] = await Promise.all([meter.freeSpace(), meter.workspaceSize()]).catch(() => []);
      return free && typeof workspace === "number" ? { workspace, free: free.workspace } : null;
    },
    async limitsHit() {
      await unlessAborted(read(), AbortSignal.timeout(READING_TIMEOUT_MS)).catch(() => undefined);
      const found = [...hit];
      hit.clear();
      return found;
    },
  };
}

/** Reads a sandbox's use of its quotas from inside, so it needs no host path. Sizes are in bytes. */
export class UsageMeter {
  private readonly channel: Channel;

  /** `maxProcesses` is 0 where there is no such limit. */
  constructor(pipe: Duplex, maxProcesses: number) {
    this.channel = new Channel(pipe, `max_processes=${maxProcesses}${METER_SCRIPT}`);
  }

  async processId(): Promise<number> {
    return Number(await this.ask("id"));
  }

  /** How many processes the kernel has killed for lack of memory. */
  async memoryKills(): Promise<number> {
    return Number(/^oom_kill (\d+)$/m.exec(await this.ask("memory"))?.[1] ?? 0);
  }

  /** Only a cgroup counts the forks that it refuses. Without one, being at the limit is the only sign. */
  async processes(): Promise<{ refused: number } | { atLimit: boolean }> {
    const reply = await this.ask("processes");
    const refused = /^max (\d+)$/m.exec(reply)?.[1];
    return refused ? { refused: Number(refused) } : { atLimit: reply.includes("at_limit") };
  }

  /** On the disks that hold the workspace and the home folder. Null when it cannot be read just now. */
  async freeSpace(): Promise<{ workspace: number; least: number } | null> {
    const free = [...(await this.ask("free")).matchAll(/ (\d+) +\d+% /g)].map((row) => Number(row[1]) * 1024);
    return free[0] === undefined ? null : { workspace: free[0], least: Math.min(...free) };
  }

  /** Walks the whole workspace. Null when it cannot be read just now. */
  async workspaceSize(): Promise<number | null> {
    const kibibytes = /^\d+/.exec(await this.ask("used"))?.[0];
    return kibibytes ? Number(kibibytes) * 1024 : null;
  }

  private ask(verb: string): Promise<string> {
    return this.channel.exchange(() => {
      this.channel.send(verb);
      return this.channel.readField();
    });
  }
}

/**
 * Enforces the disk quota by polling, since kernel quotas need root. It reads the free space, which is cheap, and
 * walks the workspace only when that has changed.
 */
export class DiskWatch {
  private readonly overQuota: Alarm;
  private readonly underFloor = new Alarm(FREE_SPACE_FLOOR / 8);
  private lastFree: number | null = null;
  private movedSinceWalk = 0;
  private walk = { endedAt: 0, tookMs: 0 };

  constructor(
    private readonly meter: Pick<UsageMeter, "freeSpace" | "workspaceSize">,
    private readonly quota: number,
    private readonly onFull: () => void,
  ) {
    this.overQuota = new Alarm(Math.max(quota / 20, 16 * MIB));
  }

  /** Polls until the meter fails, which it does once the sandbox is gone. */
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
    const free = await this.meter.freeSpace();
    if (!free) return false;
    const moved = Math.abs(free.workspace - (this.lastFree ?? 0));
    // A disk that was already this full is not the sandbox's fault, so it does not fire.
    if (this.lastFree === null) this.underFloor.check(FREE_SPACE_FLOOR - free.least);
    this.lastFree = free.workspace;
    this.movedSinceWalk += moved;
    const isOverQuota = this.isWalkDue() && (await this.walkFindsExcess());
    if (this.underFloor.check(FREE_SPACE_FLOOR - free.least) || isOverQuota) this.onFull();
    return moved > 0;
  }

  private isWalkDue(): boolean {
    if (this.movedSinceWalk >= this.overQuota.headroom / 2) return true;
    // What others delete can hide what this sandbox writes.
    return this.movedSinceWalk > 0 && Date.now() - this.walk.endedAt > this.walk.tookMs * WALK_BACKOFF;
  }

  private async walkFindsExcess(): Promise<boolean> {
    const startedAt = Date.now();
    const size = await this.meter.workspaceSize();
    if (size === null) return false;
    this.walk = { endedAt: Date.now(), tookMs: Date.now() - startedAt };
    this.movedSinceWalk = 0;
    return this.overQuota.check(size - this.quota);
  }

  /** As long as a fast writer would need to fire an alarm. */
  private delayAfter(moved: boolean): number {
    const headroom = Math.min(this.overQuota.headroom - this.movedSinceWalk, this.underFloor.headroom);
    const shortest = Math.max(moved ? POLL_MS.busy : POLL_MS.quiet, this.walk.tookMs * 4);
    return Math.min(Math.max(headroom / FAST_WRITER_BYTES_PER_MS, shortest), POLL_MS.longest);
  }
}

/** Fires when an excess reaches zero, and again each time that it has grown by another step. */
class Alarm {
  private next = 0;
  /** How much the excess may grow before it fires. */
  headroom = 0;

  constructor(private readonly step: number) {}

  check(excess: number): boolean {
    const reached = excess >= this.next;
    if (excess < 0) this.next = 0;
    else if (reached || excess + this.step < this.next) this.next = excess + this.step;
    this.headroom = this.next - excess;
    return reached;
  }
}
