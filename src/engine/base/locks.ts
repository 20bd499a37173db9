const queues = new Map<string, Promise<unknown>>();

/** Runs `work` after all earlier work with the same key has ended, however it ended. */
export function inTurn<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
  const result = (queues.get(key) ?? Promise.resolve()).then(work);
  const ended: Promise<unknown> = result
    .catch(() => undefined)
    .then(() => queues.get(key) === ended && queues.delete(key));
  queues.set(key, ended);
  return result;
}

export function isTaken(key: string): boolean {
  return queues.has(key);
}
