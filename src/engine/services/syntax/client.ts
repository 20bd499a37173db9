// The engine's side of the syntax check. Parsing takes a thread, since the engine has other agents to serve.
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { assetPath, isInstallReplaced } from "../../../assets.ts";
import type { Control } from "../../../sandbox/sandbox.ts";
import { Mutex } from "../../base/locks.ts";
import { type Change, languageOf, type SyntaxProblem } from "./change.ts";
import { isShellScript, newShellErrors } from "./shell.ts";

const MAX_LENGTH = 1_000_000;
/** A longer file gets a thread of its own: no other edit waits behind it, and its memory is given back. */
const MAX_SHARED_LENGTH = 200_000;
const TIMEOUT_MS = 10_000;
const IDLE_MS = 60_000;

/** A thread that starts at first use, and ends when it has been idle. */
class SyntaxThread {
  readonly #turns = new Mutex();
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;

  constructor(private readonly idleMs: number) {}

  check(change: Change): Promise<SyntaxProblem[]> {
    return this.#turns.run(async () => {
      clearTimeout(this.#idle);
      try {
        const worker = (this.#worker ??= startWorker());
        worker.postMessage(change);
        const [problems] = (await once(worker, "message", { signal: AbortSignal.timeout(TIMEOUT_MS) })) as [
          SyntaxProblem[],
        ];
        this.#idle = setTimeout(() => this.#stop(), this.idleMs).unref();
        return problems;
      } catch (error) {
        this.#stop();
        throw error;
      }
    });
  }

  #stop(): void {
    void this.#worker?.on("error", () => undefined).terminate();
    this.#worker = undefined;
  }
}

const shared = new SyntaxThread(IDLE_MS);

/** The syntax errors that a change brought in. Never rejects: a file that cannot be checked has none. */
export async function checkSyntax(change: Change, control: Control): Promise<SyntaxProblem[]> {
  const length = Math.max(change.before.length, change.after.length);
  if (length > MAX_LENGTH) return [];
  try {
    if (isShellScript(change)) return await newShellErrors(change, control);
    // The thread loads its code and grammars from the install.
    if (!languageOf(change.path) || isInstallReplaced()) return [];
    return await (length > MAX_SHARED_LENGTH ? new SyntaxThread(0) : shared).check(change);
  } catch (error) {
    console.error("Could not check a file's syntax:", error);
    return [];
  }
}

function startWorker(): Worker {
  const worker = new Worker(assetPath("dist", "syntax-thread.js"), { execArgv: [] });
  worker.unref();
  return worker;
}
