import { addAbortListener } from "node:events";
import { getOrCompute } from "../../base/maps.ts";

const ANY_TASK = "";

/** Those who wait for an event, by root task, so that an event costs nothing for those who wait on other tasks. */
export class Waiters {
  readonly #byRoot = new Map<string, Set<() => void>>();

  /** Resolves at the next `wake` for this task, or without one for any. */
  next(signal: AbortSignal, root = ANY_TASK): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const waiting = getOrCompute(this.#byRoot, root, () => new Set<() => void>());
      const watch = addAbortListener(signal, () => {
        waiting.delete(wake);
        reject(signal.reason as Error);
      });
      const wake = (): void => {
        watch[Symbol.dispose]();
        resolve();
      };
      waiting.add(wake);
    });
  }

  /** An event that is no task's (null) may concern any. */
  wake(root: string | null): void {
    for (const key of root === null ? [...this.#byRoot.keys()] : [root, ANY_TASK]) {
      for (const wake of this.#byRoot.get(key) ?? []) wake();
      this.#byRoot.delete(key);
    }
  }
}
