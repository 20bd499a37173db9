import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { assetPath } from "../../../assets.ts";
import { Failure } from "../../../protocol/failure.ts";
import type { Operations, Reply } from "./thread.ts";

const LIMITS = { seconds: 20, megabytes: 512 };

/** Matches patterns in a thread, since one can take any time and memory, and the engine has other agents to serve. */
export class Matcher {
  #thread: Worker | undefined;

  private constructor(private readonly signal: AbortSignal) {}

  /** The thread starts with the first question, and ends with `work`. */
  static async during<T>(signal: AbortSignal, work: (matcher: Matcher) => Promise<T>): Promise<T> {
    const matcher = new Matcher(signal);
    try {
      return await work(matcher);
    } finally {
      await matcher.#thread?.terminate();
    }
  }

  /** One question at a time. Fails with the engine's own words for a pattern that it does not take. */
  async ask<Name extends keyof Operations>(
    name: Name,
    input: Parameters<Operations[Name]>[0],
  ): Promise<ReturnType<Operations[Name]>> {
    this.#thread ??= new Worker(assetPath("dist", "pattern-thread.js"), {
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: LIMITS.megabytes },
    }).on("error", () => undefined);
    this.#thread.postMessage({ name, input });
    const timeout = AbortSignal.timeout(LIMITS.seconds * 1000);
    const signal = AbortSignal.any([this.signal, timeout]);
    const [reply] = (await once(this.#thread, "message", { signal }).catch((error: unknown) => {
      if (!timeout.aborted && (error as NodeJS.ErrnoException).code !== "ERR_WORKER_OUT_OF_MEMORY")
        throw error;
      throw new Failure("The search took too much time or memory. Simplify the pattern, or narrow the path.");
    })) as [Reply];
    if ("problem" in reply) throw new Failure(reply.problem);
    return reply.value as ReturnType<Operations[Name]>;
  }
}
