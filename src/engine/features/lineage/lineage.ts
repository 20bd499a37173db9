import path from "node:path";
import type { Environment } from "../../../protocol/environment.ts";
import { Failure } from "../../../protocol/failure.ts";
import { isFinished } from "../../../protocol/state.ts";
import { readConfig } from "../../base/config/file.ts";
import { Mutex } from "../../base/locks.ts";
import type { Engine } from "../../server/engine.ts";
import { Git } from "../../services/git/git.ts";
import { refresh } from "./record/refresh.ts";
import { Scope } from "./scope.ts";
import { Warehouse } from "./warehouse/local.ts";
import { Records } from "./warehouse/records.ts";
import { DAY_MS, prune } from "./warehouse/retention.ts";
import { teamUrl } from "./warehouse/team.ts";
import { Workers } from "./worker/workers.ts";

/** A refresh reads every task that has moved. Pausing this many times as long bounds its share of the engine. */
const SPACING = 20;
const LONGEST_PAUSE_MS = 60_000;

/** Keeps the warehouse up with the journal: soon after a task ends, and before any question is answered. */
export class Lineage {
  readonly #engine: Engine;
  readonly #lock = new Mutex();
  readonly #file: string;
  readonly #unsubscribe: () => void;
  readonly #workers = new Workers();
  #warehouse: Warehouse | undefined;
  #due: NodeJS.Timeout | undefined;
  #notBefore = 0;

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#file = path.join(engine.folders.state, "warehouse.db");
    this.#unsubscribe = engine.journal.onEvent((event) => {
      if (event.type !== "task.moved" || !isFinished(event.state)) return;
      if (engine.journal.state.tasks[event.task]?.parent !== null) return;
      this.#refreshSoon();
    });
  }

  current(): Promise<Warehouse> {
    if (this.#due) this.#refreshNow();
    return this.#refreshed((warehouse) => {
      // The refresh has left lines for later, and a caller may be about to delete their commits.
      if (this.#workers.isStopped)
        throw new Failure("failed", "The engine is stopping. Try again in a moment.");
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
    const records = new Records(await this.current(), teamUrl(this.#engine.folders, env), env);
    try {
      return await answer(new Scope(new Git(root), records, { history, workers: this.#workers }));
    } finally {
      await records.close();
    }
  }

  get retentionDays(): number | null {
    return readConfig(this.#engine.folders.config).values.warehouse?.retentionDays ?? null;
  }

  /** Only what the warehouse has taken in is pruned, so the two happen in one turn. */
  prune(days: number): Promise<ReturnType<typeof prune>> {
    const cutoff = this.#engine.clock.now() - days * DAY_MS;
    return this.#refreshed((warehouse) => prune(this.#engine.journal, warehouse, cutoff));
  }

  /** Ends all work on lines at once. The next engine records what is left. */
  stopWorkers(): void {
    this.#workers.stop();
  }

  close(): Promise<void> {
    this.#unsubscribe();
    if (this.#due) this.#refreshNow();
    return this.#lock.run(() => Promise.resolve(this.#warehouse?.close()));
  }

  #refreshSoon(): void {
    const pause = this.#notBefore - performance.now();
    if (pause <= 0) this.#refreshNow();
    else this.#due ??= setTimeout(() => this.#refreshNow(), pause).unref();
  }

  #refreshNow(): void {
    clearTimeout(this.#due);
    const startedAt = performance.now();
    [this.#due, this.#notBefore] = [undefined, startedAt + LONGEST_PAUSE_MS];
    void this.#refreshed((warehouse) => this.#pruneDaily(warehouse))
      .catch((error: unknown) => console.error("Could not update the warehouse:", error))
      .then(() => {
        this.#notBefore = startedAt + Math.min(SPACING * (performance.now() - startedAt), LONGEST_PAUSE_MS);
        if (!this.#due) return;
        clearTimeout(this.#due);
        this.#due = undefined;
        this.#refreshSoon();
      });
  }

  #refreshed<Result>(use: (warehouse: Warehouse) => Result): Promise<Result> {
    return this.#lock.run(async () => {
      const { journal, folders, secrets } = this.#engine;
      const warehouse = (this.#warehouse ??= new Warehouse(this.#file, (text) => secrets.mask(text)));
      await refresh(journal, warehouse, this.#workers, folders.state);
      return use(warehouse);
    });
  }

  #pruneDaily(warehouse: Warehouse): void {
    const [days, now] = [this.retentionDays, this.#engine.clock.now()];
    if (days === null || now - Number(warehouse.mark("pruned") ?? 0) < DAY_MS) return;
    prune(this.#engine.journal, warehouse, now - days * DAY_MS);
    warehouse.setMark("pruned", now);
  }
}
