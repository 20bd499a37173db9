import path from "node:path";
import { type Clock, detectingJumps, SYSTEM_CLOCK } from "../base/clock.ts";
import type { Folders } from "../base/folders.ts";
import { queueWorktree } from "../features/editor/queue.ts";
import { unsentEdits } from "../features/editor/remove.ts";
import { pushAnswer } from "../features/forge/pull-request.ts";
import { fetchPullRequest } from "../features/forge/start.ts";
import { Lineage } from "../features/lineage/lineage.ts";
import { lineageTools } from "../features/lineage/tools.ts";
import { builtinRuntime } from "../runtimes/builtin/loop.ts";
import { Indexes } from "../services/index/client.ts";
import { Journal } from "../services/journal/journal.ts";
import { Memory } from "../services/memory-snapshots.ts";
import { Keyring } from "../services/model/keyring.ts";
import { Models } from "../services/model/models.ts";
import { Secrets } from "../services/secrets/secrets.ts";
import type { Services } from "../services/services.ts";
import { plan } from "../tasks/plans/tool.ts";
import { recordJump } from "../tasks/recovery.ts";
import { Scheduler } from "../tasks/scheduler.ts";
import { LiveOutput } from "../workspace/live.ts";
import { Sandboxes } from "../workspace/sandboxes.ts";

/** The wiring: makes the parts that live as long as the engine's process, and gives each what it needs of the others. */
export class Engine implements Services {
  readonly folders: Folders;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly secrets = new Secrets();
  readonly keyring = new Keyring();
  readonly memory: Memory;
  readonly models: Models;
  readonly indexes: Indexes;
  readonly live = new LiveOutput(this.secrets);
  readonly sandboxes: Sandboxes;
  readonly scheduler: Scheduler;
  readonly lineage: Lineage;
  /** How many connections are open, of any channel. */
  clients = 0;
  /** What recovery did to the person's checkout, for the first of them who connects. */
  recoveryNotices: string[] = [];

  constructor(folders: Folders, clock: Clock = SYSTEM_CLOCK) {
    this.clock = detectingJumps(clock, (ms) => recordJump(this.journal, ms));
    this.folders = folders;
    this.journal = new Journal(path.join(folders.state, "journal.db"), this.clock.now);
    this.memory = new Memory(path.join(folders.state, "memory.db"), this.journal);
    this.indexes = new Indexes(folders);
    this.sandboxes = new Sandboxes(folders.state, this.live);
    this.lineage = new Lineage(this);
    this.models = new Models(this.clock);
    const runtime = builtinRuntime(this, { ...lineageTools(this.lineage), plan });
    this.scheduler = new Scheduler(this, this.sandboxes, runtime, {
      queueEditorEdits: queueWorktree,
      unsentEdits,
      afterPublish: pushAnswer,
      fetchPullRequest,
    });
  }

  get hasWork(): boolean {
    return this.scheduler.hasWork;
  }

  async close(): Promise<void> {
    // First, since an agent's tool may be waiting for one.
    this.lineage.stopWorkers();
    await Promise.all([this.scheduler.close(), this.sandboxes.prewarmed.close(), this.indexes.close()]);
    await this.lineage.close();
    await this.memory.close();
    this.journal.close();
  }
}
