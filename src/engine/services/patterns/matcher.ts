import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { assetPath, isInstallReplaced } from "../../../assets.ts";
import { Failure } from "../../../protocol/failure.ts";
import type { Operations, Reply } from "./thread.ts";

const LIMITS = { seconds: 20, megabytes: 512 };
/** WebAssembly never gives memory back, so a thread is used again only while it is younger than this. */
const REUSED_FOR_MS = 60_000;

/** Threads that are young, and have answered all that they were asked. */
const reusable = new WeakSet<Worker>();
/** Starting a thread and warming it up is a third of a search, so one is kept for the next. */
let spare: Worker | undefined;

export class BadPattern extends Failure {}

/**
 * Matches patterns in the engine, since a sandbox may have no ripgrep, and a git without PCRE. It does so in a thread,
 * since one can take any time and memory, and the engine has other agents to serve.
 */
export class Matcher {
  #thread: Worker | undefined;

  private constructor(private readonly signal: AbortSignal) {}

  /** It has a thread to itself from its first question until `work` ends. */
  static async during<T>(signal: AbortSignal, work: (matcher: Matcher) => Promise<T>): Promise<T> {
    const matcher = new Matcher(signal);
    try {
      return await work(matcher);
    } finally {
      const thread = matcher.#thread;
      if (thread && !spare && reusable.has(thread)) spare = thread;
      else await thread?.terminate();
    }
  }

  /** One question at a time. Fails with the engine's own words for a pattern that it does not take. */
  async ask<Name extends keyof Operations>(
    name: Name,
    input: Parameters<Operations[Name]>[0],
  ): Promise<ReturnType<Operations[Name]>> {
    const thread = (this.#thread ??= takeSpare() ?? startThread());
    thread.postMessage({ name, input });
    const timeout = AbortSignal.timeout(LIMITS.seconds * 1000);
    const signal = AbortSignal.any([this.signal, timeout]);
    const [reply] = (await once(thread, "message", { signal }).catch((error: unknown) => {
      reusable.delete(thread);
      if (!timeout.aborted && (error as NodeJS.ErrnoException).code !== "ERR_WORKER_OUT_OF_MEMORY")
        throw error;
      throw new Failure("The search took too much time or memory. Simplify the pattern, or narrow the path.");
    })) as [Reply];
    if ("value" in reply) return reply.value as ReturnType<Operations[Name]>;
    // It may have been a panic, after which the module's state is unknown.
    reusable.delete(thread);
    throw new BadPattern(reply.problem);
  }
}

function takeSpare(): Worker | undefined {
  const thread = spare;
  spare = undefined;
  return thread;
}

function startThread(): Worker {
  // Another release's thread might read a question differently, and find nothing.
  if (isInstallReplaced())
    throw new Failure("Patterns are off until pitwall restarts, since it was upgraded. Use bash.");
  const thread = new Worker(assetPath("dist", "pattern-thread.js"), {
    execArgv: [],
    resourceLimits: { maxOldGenerationSizeMb: LIMITS.megabytes },
  }).on("error", () => undefined);
  thread.unref();
  reusable.add(thread);
  setTimeout(() => {
    reusable.delete(thread);
    if (spare === thread) void takeSpare()?.terminate();
  }, REUSED_FOR_MS).unref();
  return thread;
}
