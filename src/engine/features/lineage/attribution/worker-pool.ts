import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readAsset } from "../../../../assets.ts";
import { Failure, messageOf } from "../../../../protocol/failure.ts";
import type { Git } from "../../../services/git/git.ts";
import type { Statement } from "../warehouse/reader.ts";
import type { Records } from "../warehouse/team.ts";
import { BaseScope, MAX_WORKER_MB, MAX_WORKER_MINUTES, OverLimit, REASONS } from "./scope.ts";
import type { FromWorker, InputOf, Operation, ResultOf, ToWorker, WorkerCall } from "./worker.ts";

const MAX_WORKERS = 3;
const IDLE_MS = 10_000;

const stopping = (): Failure => new Failure("The engine is stopping. Try again in a moment.");

/** A scope in the engine, which hands slow work to a worker. */
export class Scope extends BaseScope<Records> {
  readonly #workers: WorkerPool;

  constructor(checkout: Git, records: Records, { history, workers }: { history?: Git; workers: WorkerPool }) {
    super(checkout, records, history);
    this.#workers = workers;
  }

  /** Runs an operation whose cost grows with the files, in a worker that sees the same repository and records. */
  inWorker<Name extends Operation>(name: Name, input: InputOf<Name>): Promise<ResultOf<Name>> {
    const folders = { checkout: this.checkout.folder, history: this.git.folder };
    return this.#workers.run({ name, input, ...folders }, this.records);
  }
}

/**
 * Runs line attribution off the engine's thread. Processes rather than threads: a thread that runs
 * out of memory can take the engine with it, and ending one would leave its git running.
 */
export class WorkerPool {
  readonly #busy = new Set<Worker>();
  readonly #freed = new EventEmitter().setMaxListeners(0);
  #idle: { worker: Worker; timeout: NodeJS.Timeout } | undefined;
  #isStopped = false;

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Rejects with `OverLimit` when the call takes too much time or memory. */
  async run<Name extends Operation>(call: WorkerCall<Name>, records: Records): Promise<ResultOf<Name>> {
    while (this.#busy.size >= MAX_WORKERS) await once(this.#freed, "freed");
    if (this.#isStopped) throw stopping();
    const idle = this.#takeIdle();
    const worker = idle?.isRunning ? idle : new Worker();
    this.#busy.add(worker);
    try {
      return (await worker.run(call, records)) as ResultOf<Name>;
    } finally {
      this.#busy.delete(worker);
      this.#takeIdle()?.end(stopping());
      this.#idle = { worker, timeout: setTimeout(() => this.#takeIdle()?.end(stopping()), IDLE_MS).unref() };
      this.#freed.emit("freed");
    }
  }

  /** Ends every worker at once, and starts no more. */
  stop(): void {
    this.#isStopped = true;
    for (const worker of [...this.#busy, this.#takeIdle()]) worker?.end(stopping());
  }

  #takeIdle(): Worker | undefined {
    const idle = this.#idle;
    this.#idle = undefined;
    clearTimeout(idle?.timeout);
    return idle?.worker;
  }
}

class Worker {
  readonly #child: ChildProcess;
  readonly #ended = new AbortController();

  constructor() {
    // The code comes from the engine's memory, since the install may have been replaced. The last word names the process.
    const code = readAsset("dist", "lineage.js");
    const flags = [`--max-old-space-size=${MAX_WORKER_MB}`, "--input-type=module", "-", "pitwall-lineage"];
    this.#child = spawn(process.execPath, flags, {
      cwd: "/",
      detached: true,
      stdio: ["pipe", "ignore", "inherit", "ipc"],
    });
    const lost = (cause: string): Failure =>
      new Failure(`The process that follows lines ended early (${cause}). Ask again.`);
    this.#child.on("error", (error) => this.end(lost(messageOf(error))));
    this.#child.once("exit", (exitCode, signal) =>
      // V8 aborts when its heap is full.
      this.end(
        signal === "SIGABRT" ? new OverLimit(REASONS.memory) : lost(signal ?? `exit code ${exitCode}`),
      ),
    );
    this.#child.stdin?.on("error", () => undefined).end(code);
  }

  get isRunning(): boolean {
    return !this.#ended.signal.aborted;
  }

  async run(call: WorkerCall, records: Records): Promise<unknown> {
    const { signal } = this.#ended;
    const deadline = setTimeout(() => this.end(new OverLimit(REASONS.time)), MAX_WORKER_MINUTES * 60_000);
    const done = new AbortController();
    try {
      return await new Promise((resolve, reject) => {
        signal.addEventListener("abort", () => reject(signal.reason as Error), { signal: done.signal });
        let turn = Promise.resolve();
        this.#child.on("message", (message: FromWorker) => {
          if ("statement" in message) {
            turn = turn.then(() => this.#answer(message.statement, records));
          } else if ("failure" in message) {
            reject(new Failure(message.failure.message, message.failure.kind));
          } else {
            for (const notice of message.notices) records.note(notice);
            resolve(message.result);
          }
        });
        this.#send({ call });
      });
    } finally {
      clearTimeout(deadline);
      done.abort();
      this.#child.removeAllListeners("message");
    }
  }

  /** Kills it and any git that it is running. A call in progress is rejected with `reason`. */
  end(reason: unknown): void {
    if (!this.isRunning) return;
    this.#ended.abort(reason);
    try {
      if (this.#child.pid) process.kill(-this.#child.pid, "SIGKILL");
    } catch {
      // It has already exited.
    }
  }

  async #answer(statement: Statement, records: Records): Promise<void> {
    if (!this.isRunning) return;
    try {
      if ("table" in statement) records.local.put(statement.table, statement.rows);
      this.#send({ rows: "sql" in statement ? await records.all(statement.sql, ...statement.params) : null });
    } catch (error) {
      this.end(error);
    }
  }

  #send(message: ToWorker): void {
    // A worker that cannot be reached has ended, and its exit says why.
    this.#child.send(message, () => undefined);
  }
}
