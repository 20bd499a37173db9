import path from "node:path";
import { type Clock, detectingJumps, SYSTEM_CLOCK } from "../base/clock.ts";
import type { Folders } from "../base/folders.ts";
import { claudeCodeHandlers } from "../features/claude-code/import.ts";
import { Cleanup } from "../features/cleanup/cleanup.ts";
import { Editor } from "../features/editor/editor.ts";
import { Evals } from "../features/evals/evals.ts";
import { fetchIssues } from "../features/forge/issues.ts";
import { forgeHandlers, pushAfterReview } from "../features/forge/pull-request.ts";
import { fetchPullRequest } from "../features/forge/start.ts";
import { lineageHandlers } from "../features/lineage/commands.ts";
import { Lineage } from "../features/lineage/lineage.ts";
import { reviewHandlers } from "../features/lineage/review/commands.ts";
import { lineageTools } from "../features/lineage/tools.ts";
import { Notifier } from "../features/notify/notifier.ts";
import { Overlaps } from "../features/overlaps/overlaps.ts";
import { SecondOpinions } from "../features/second-opinion/second-opinion.ts";
import { EXPORT_HANDLERS } from "../features/sharing/export.ts";
import { importHandlers } from "../features/sharing/import.ts";
import { builtinRuntime } from "../runtimes/builtin/loop.ts";
import { choosingRuntime } from "../runtimes/choose.ts";
import { hostedRuntime } from "../runtimes/hosted/loop.ts";
import { terminalRuntime } from "../runtimes/terminal/loop.ts";
import { Indexes } from "../services/index/client.ts";
import { Journal } from "../services/journal/journal.ts";
import { SignIns } from "../services/mcp/sign-ins.ts";
import { Memory } from "../services/memory-snapshots.ts";
import { Keyring } from "../services/model/keyring.ts";
import { Models } from "../services/model/models.ts";
import { Secrets } from "../services/secrets/secrets.ts";
import type { Services } from "../services/services.ts";
import { plan } from "../tasks/plans/tool.ts";
import { recordJump, recover } from "../tasks/recovery.ts";
import { Scheduler } from "../tasks/scheduler.ts";
import { LiveOutput } from "../workspace/live.ts";
import { Sandboxes } from "../workspace/sandboxes.ts";

/**
 * The wiring: makes the parts that live as long as the engine's process, and gives each what it needs of the others.
 * It is the only file in the engine that imports a feature.
 */
export class Engine implements Services {
  readonly folders: Folders;
  readonly clock: Clock;
  readonly journal: Journal;
  readonly secrets = new Secrets();
  readonly keyring = new Keyring();
  readonly memory: Memory;
  readonly models: Models;
  readonly indexes: Indexes;
  readonly signIns: SignIns;
  readonly live = new LiveOutput(this.secrets);
  readonly sandboxes: Sandboxes;
  readonly scheduler: Scheduler;
  readonly overlaps: Overlaps;
  /** The commands that features add. */
  readonly featureHandlers;
  /** How many connections are open, of any channel. */
  clients = 0;
  /** What recovery did to the person's checkout, for the first of them who connects. */
  recoveryNotices: string[] = [];
  /** The phone page's address, while it is on. */
  phoneUrl: string | null = null;
  readonly #editor = new Editor();
  readonly #lineage: Lineage;
  readonly #cleanup: Cleanup;
  readonly #notifier: Notifier;
  readonly #opinions: SecondOpinions;
  readonly #evals: Evals;

  constructor(folders: Folders, clock: Clock = SYSTEM_CLOCK) {
    this.clock = detectingJumps(clock, (ms) => recordJump(this.journal, ms));
    this.folders = folders;
    this.journal = new Journal(path.join(folders.state, "journal.db"), this.clock.now);
    this.memory = new Memory(path.join(folders.state, "memory.db"), this.journal);
    this.indexes = new Indexes(folders);
    this.signIns = new SignIns(folders.state, this.secrets);
    this.sandboxes = new Sandboxes(folders.state, this.live);
    this.models = new Models(this.clock);
    this.#lineage = new Lineage(this);
    const tools = { ...lineageTools(this.#lineage), plan };
    const runtime = choosingRuntime({
      builtin: builtinRuntime(this, tools),
      hosted: hostedRuntime(this, tools),
      terminal: terminalRuntime(this),
    });
    this.scheduler = new Scheduler(this, this.sandboxes, runtime, {
      queueEditorEdits: (job, by) => this.#editor.queueEdits(job, by),
      unsentEdits: (job) => this.#editor.unsentEdits(job),
      afterPublish: pushAfterReview,
      fetchPullRequest,
      fetchIssues,
    });
    this.#notifier = new Notifier(
      this,
      () => this.phoneUrl,
      (id) => {
        const { environment, task } = this.scheduler.jobOf(id);
        // After a crash, no client may have brought the task's proxy settings back yet.
        return environment === task.binding.sandbox.hostEnv ? process.env : environment;
      },
    );
    const { journal, scheduler, sandboxes, indexes } = this;
    this.#cleanup = new Cleanup({
      ...{ folders, journal, scheduler, sandboxes, indexes },
      worktrees: this.#editor,
      // The warehouse reads a task's lines from the refs that are about to be deleted.
      beforeRemoval: () => this.#lineage.current(),
    });
    this.overlaps = new Overlaps(journal, scheduler);
    this.#opinions = new SecondOpinions(journal);
    this.#evals = new Evals(this, scheduler);
    this.featureHandlers = {
      ...this.#evals.handlers,
      ...this.#editor.handlers,
      ...this.#notifier.handlers,
      ...this.#cleanup.handlers,
      ...this.#opinions.handlers,
      ...forgeHandlers(),
      ...EXPORT_HANDLERS,
      ...importHandlers(this, this.scheduler),
      ...claudeCodeHandlers(folders),
      ...lineageHandlers(this, this.#lineage),
      ...reviewHandlers(this, this.#lineage),
    };
  }

  /** Recovers from the last shutdown or crash, and starts the features' background work, which runs until `stop`. */
  async start(stop: AbortSignal): Promise<void> {
    // Before recovery, so that the person hears of the tasks that a crash has paused.
    this.#notifier.start(stop);
    this.recoveryNotices = await recover(this.journal, this.scheduler);
    this.#opinions.recover();
    this.#cleanup.start(stop);
    this.#editor.start(this.journal, this.scheduler);
  }

  /** Lets features update the tasks of a project, or of all, that a client is about to be shown. */
  beforeShowingTasks(project?: string): Promise<void> {
    return this.#cleanup.checkForLandings(project);
  }

  get hasWork(): boolean {
    return this.#opinions.hasWork || this.scheduler.hasWork;
  }

  async close(): Promise<void> {
    // First, since an agent's tool may be waiting for one.
    this.#lineage.stopWorkers();
    await this.#opinions.close();
    await Promise.all([
      this.#evals.close(),
      this.scheduler.close(),
      this.sandboxes.prewarmed.close(),
      this.indexes.close(),
    ]);
    await this.#lineage.close();
    await this.memory.close();
    this.journal.close();
  }
}
