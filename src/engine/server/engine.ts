import path from "node:path";
import { isActive } from "../../protocol/task-states.ts";
import { Pool } from "../../sandbox/pool.ts";
import { type Clock, SYSTEM_CLOCK } from "../base/clock.ts";
import type { Folders } from "../base/folders.ts";
import { Indexes } from "../services/index/indexes.ts";
import { Journal } from "../services/journal/journal.ts";
import { Lineage } from "../features/lineage/lineage.ts";
import { Memory } from "../services/memory/snapshots.ts";
import { Keyring } from "../services/model/keyring.ts";
import { PrefixGate } from "../services/model/prefix-gate.ts";
import type { RateLimiter } from "../services/model/rate-limiter.ts";
import { Secrets } from "../services/secrets/secrets.ts";
import { noticingJumps, recordJump } from "../tasks/clock-jumps.ts";
import { LiveBoard } from "../workspace/live.ts";
import { stoppedReason } from "../tasks/recovery.ts";
import { Sandboxes } from "../workspace/sandboxes.ts";
import { Scheduler } from "../tasks/scheduler.ts";

/** The parts that live as long as the engine's process. */
export class Engine {
  readonly folders: Folders;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly memory: Memory;
  readonly lineage: Lineage;
  readonly sandboxes: Sandboxes;
  readonly indexes: Indexes;
  readonly keyring = new Keyring();
  readonly prefixes: PrefixGate;
  /** By address and key. */
  readonly limiters = new Map<string, RateLimiter>();
  /** The addresses of servers that refuse to pre-warm a cache. */
  readonly noWarming = new Set<string | null>();
  readonly secrets = new Secrets();
  readonly live = new LiveBoard(this.secrets);
  readonly pool = new Pool();
  readonly scheduler = new Scheduler(this);
  /** How many connections are open, of any channel. */
  clients = 0;

  constructor(folders: Folders, clock: Clock = SYSTEM_CLOCK) {
    this.clock = noticingJumps(clock, (ms) => recordJump(this.journal, ms));
    this.prefixes = new PrefixGate(clock);
    this.folders = folders;
    this.journal = new Journal(path.join(folders.state, "journal.db"), this.clock.now);
    this.memory = new Memory(path.join(folders.state, "memory.db"), this.journal);
    this.lineage = new Lineage(this);
    this.sandboxes = new Sandboxes(folders.state);
    this.indexes = new Indexes(folders);
  }

  /** A task that waits for the person counts while it has a shell, which leaving would cost it. */
  get hasWork(): boolean {
    return this.scheduler.jobs.some(
      ({ task, execution, workspace }) =>
        isActive(task.state) || execution.step !== null || (task.state === "waiting" && workspace.isOpen),
    );
  }

  /** Pauses what runs, saves every workspace and stops every sandbox. */
  async close(): Promise<void> {
    const { journal, scheduler } = this;
    // First, since an agent's tool may be waiting for one.
    this.lineage.stopWorkers();
    const closing = scheduler.jobs.map(async (job) => {
      if (isActive(job.task.state)) journal.append(job.moved("paused", stoppedReason(job)));
      if (job.execution.step) scheduler.interrupt(job, "an earlier call was interrupted.");
      else scheduler.stopWaiting(job);
      await scheduler.idle(job);
      job.warming.abort();
      await job.workspace.close(() => false);
    });
    await Promise.all([...closing, this.sandboxes.closeUnused(), this.indexes.close()]);
    await this.lineage.close();
    await this.memory.close();
    journal.close();
  }
}
