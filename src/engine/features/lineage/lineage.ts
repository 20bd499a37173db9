import path from "node:path";
import type { Results } from "../../../protocol/commands.ts";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure } from "../../../protocol/failure.ts";
import { isRoot } from "../../../protocol/kinds.ts";
import { rootOf } from "../../../protocol/plan.ts";
import { isFinished, type RuntimeSession, sessionOf, type Task } from "../../../protocol/state.ts";
import { readConfig } from "../../base/config/file.ts";
import { Mutex } from "../../base/locks.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import type { Journal } from "../../services/journal/journal.ts";
import type { Services } from "../../services/services.ts";
import type { CommandContext } from "../../tasks/handlers.ts";
import { Scope, WorkerPool } from "./attribution/worker-pool.ts";
import { recordEvals } from "./evals.ts";
import { refresh } from "./refresh.ts";
import { timeOf } from "./warehouse/tables.ts";
import { Records, teamUrl } from "./warehouse/team.ts";
import { Warehouse } from "./warehouse/warehouse.ts";

/** A refresh reads every task that has moved. Pausing this many times as long bounds its share of the engine. */
const PAUSE_FACTOR = 20;
const MAX_PAUSE_MS = 60_000;

export const DAY_MS = 86_400_000;

/** Keeps the warehouse up to date with the journal: soon after a task ends, and before any question is answered. */
export class Lineage {
  private readonly lock = new Mutex();
  private readonly unsubscribe: () => void;
  private readonly workers = new WorkerPool();
  private warehouse: Warehouse | undefined;
  private due: NodeJS.Timeout | undefined;
  private notBefore = 0;

  constructor(private readonly services: Pick<Services, "folders" | "clock" | "journal" | "secrets">) {
    this.unsubscribe = services.journal.onEvent((event) => {
      if (event.type === "eval.graded") this.refreshSoon();
      if (event.type !== "task.moved" || !isFinished(event.state)) return;
      const task = services.journal.state.tasks[event.task];
      if (task && isRoot(task)) this.refreshSoon();
    });
  }

  current(): Promise<Warehouse> {
    if (this.due) this.refreshNow();
    return this.refreshed((warehouse) => {
      // The refresh has left lines for later, and a caller may be about to delete their commits.
      if (this.workers.isStopped) throw new Failure("The engine is stopping. Try again in a moment.");
      return warehouse;
    });
  }

  /** Answers a question about the repository at `root`, from the person's records and their team's. */
  async ask<Answer>(
    root: string,
    env: Environment,
    answer: (scope: Scope) => Promise<Answer>,
    history?: Git,
  ): Promise<Answer> {
    const records = new Records(await this.current(), teamUrl(this.services.folders, env), env);
    try {
      return await answer(new Scope(new Git(root), records, { history, workers: this.workers }));
    } finally {
      await records.close();
    }
  }

  /** Makes the handler of a command that asks about the repository that its caller is in. */
  handler<Input, Answer>(
    answer: (params: Input, scope: Scope, context: CommandContext) => Promise<Answer>,
  ): (params: Input, context: CommandContext) => Promise<Answer> {
    return async (params, context) => {
      const { cwd, env } = context.caller;
      return this.ask(await findRoot(cwd), env, (scope) => answer(params, scope, context));
    };
  }

  get retentionDays(): number | null {
    return readConfig(this.services.folders.config).values.warehouse?.retentionDays ?? null;
  }

  /** Refreshes first, under the same lock, so that nothing is pruned before the warehouse has it. */
  prune(days: number): Promise<Results["warehouse.prune"]> {
    const cutoff = this.services.clock.now() - days * DAY_MS;
    return this.refreshed((warehouse) => pruneBefore(this.services.journal, warehouse, cutoff));
  }

  /** Stops all attribution at once. The next engine records what is left. */
  stopWorkers(): void {
    this.workers.stop();
  }

  close(): Promise<void> {
    this.unsubscribe();
    if (this.due) this.refreshNow();
    return this.lock.run(() => Promise.resolve(this.warehouse?.close()));
  }

  private refreshSoon(): void {
    const pause = this.notBefore - performance.now();
    if (pause <= 0) this.refreshNow();
    else this.due ??= setTimeout(() => this.refreshNow(), pause).unref();
  }

  private refreshNow(): void {
    clearTimeout(this.due);
    const startedAt = performance.now();
    [this.due, this.notBefore] = [undefined, startedAt + MAX_PAUSE_MS];
    void this.refreshed((warehouse) => this.pruneDaily(warehouse))
      .catch((error: unknown) => console.error("Could not update the warehouse:", error))
      .then(() => {
        this.notBefore = startedAt + Math.min(PAUSE_FACTOR * (performance.now() - startedAt), MAX_PAUSE_MS);
        if (!this.due) return;
        clearTimeout(this.due);
        this.due = undefined;
        this.refreshSoon();
      });
  }

  private refreshed<Result>(use: (warehouse: Warehouse) => Result): Promise<Result> {
    return this.lock.run(async () => {
      const { journal, folders, secrets } = this.services;
      const file = path.join(folders.state, "warehouse.db");
      const warehouse = (this.warehouse ??= new Warehouse(file, (text) => secrets.mask(text)));
      await refresh(journal, warehouse, this.workers, folders.state);
      await recordEvals(journal, warehouse);
      return use(warehouse);
    });
  }

  private pruneDaily(warehouse: Warehouse): void {
    const [days, now] = [this.retentionDays, this.services.clock.now()];
    if (days === null || now - Number(warehouse.mark("pruned") ?? 0) < DAY_MS) return;
    pruneBefore(this.services.journal, warehouse, now - days * DAY_MS);
    warehouse.setMark("pruned", now);
  }
}

/** Deletes the large data of what ended by `cutoff`: replies, tool and check output, and log entries other than errors. */
function pruneBefore(journal: Journal, warehouse: Warehouse, cutoff: number): Results["warehouse.prune"] {
  const { state } = journal;
  const isOver = (task: Task): boolean => isFinished(task.state) && task.updatedAt <= cutoff;
  const isAtRest = (session?: RuntimeSession): boolean =>
    !session || session.phase === "closed" || (session.phase === "working" && session.calls.length === 0);
  const old = Object.values(state.tasks).filter(
    (task) => isOver(task) && isOver(rootOf(state, task)) && isAtRest(sessionOf(state, task)),
  );
  const sessions = old.flatMap((task) => sessionOf(state, task)?.id ?? []);
  const tasks = old.map(({ id }) => id);
  return {
    tasks: tasks.length,
    ...journal.blobs.prune(tasks, sessions),
    signals: warehouse.remove("signals", "error IS NULL AND at <= ?", timeOf(cutoff)),
  };
}
