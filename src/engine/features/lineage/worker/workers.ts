import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readAsset } from "../../../../assets.ts";
import { Failure, messageOf } from "../../../../protocol/failure.ts";
import { MAX_WORKER_MB, MAX_WORKER_MINUTES, OverLimit, REASONS } from "../attribution/limits.ts";
import type { Records } from "../warehouse/records.ts";
import type { FromWorker, Job, JobName, JobResult, ToWorker } from "./process.ts";
import type { Statement } from "./remote-records.ts";

const MAX_WORKERS = 3;
const IDLE_MS = 10_000;

const stopping = (): Failure => new Failure("failed", "The engine is stopping. Try again in a moment.");

/**
 * Runs all work on lines, away from the engine's thread. Processes rather than threads: a thread that runs
 * out of memory can take the engine with it, and ending one would leave its git running.
 */
export class Workers {
  readonly #busy = new Set<Worker>();
  readonly #freed = new EventEmitter().setMaxListeners(0);
  #idle: { worker: Worker; retirement: NodeJS.Timeout } | undefined;
  #isStopped = false;

  get isStopped(): boolean {
    return this.#isStopped;
  }

  /** Rejects with `OverLimit` when the job takes too much time or memory. */
  async run<Name extends JobName>(job: Job<Name>, records: Records): Promise<JobResult<Name>> {
    while (this.#busy.size >= MAX_WORKERS) await once(this.#freed, "freed");
    if (this.#isStopped) throw stopping();
    const rested = this.#takeIdle();
    const worker = rested?.isRunning ? rested : new Worker();
    this.#busy.add(worker);
    try {
      return (await worker.run(job, records)) as JobResult<Name>;
    } finally {
      this.#busy.delete(worker);
      this.#takeIdle()?.end(stopping());
      this.#idle = {
        worker,
        retirement: setTimeout(() => this.#takeIdle()?.end(stopping()), IDLE_MS).unref(),
      };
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
    clearTimeout(idle?.retirement);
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
      new Failure("failed", `The process that follows lines ended early (${cause}). Ask again.`);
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

  async run(job: Job, records: Records): Promise<unknown> {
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
            reject(new Failure(message.failure.kind, message.failure.message));
          } else {
            for (const notice of message.notices) records.note(notice);
            resolve(message.result);
          }
        });
        this.#send({ job });
      });
    } finally {
      clearTimeout(deadline);
      done.abort();
      this.#child.removeAllListeners("message");
    }
  }

  /** With the git that it may be running. A job that it has is rejected with `reason`. */
  end(reason: unknown): void {
    if (!this.isRunning) return;
    this.#ended.abort(reason);
    try {
      if (this.#child.pid) process.kill(-this.#child.pid, "SIGKILL");
    } catch {
      // Nothing of it is left.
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
