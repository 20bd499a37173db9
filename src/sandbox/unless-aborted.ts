import { addAbortListener } from "node:events";

/** Rejects with the signal's reason as soon as it aborts. Only the wait ends: the work goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const watch = addAbortListener(signal, () => reject(signal.reason as Error));
    void work.then(resolve, reject).finally(() => watch[Symbol.dispose]());
  });
}
