import type { Clock } from "../../base/clock.ts";

/** The longest that an agent waits for another to write their shared prefix. */
const MAX_WAIT_MS = 10_000;

/** Call with true once the response has begun, and with false in any case afterwards. */
export type Release = (written: boolean) => void;

/** A cache entry can be read only once its writer's response begins, so agents that share a prefix let one go first. */
export class PrefixGate {
  private readonly writing = new Map<string, Promise<unknown>>();
  private readonly warmUntil = new Map<string, number>();

  constructor(private readonly clock: Clock) {}

  async enter(prefixes: string[], ttlMs: number, signal: AbortSignal): Promise<Release> {
    const writers = (): Promise<unknown>[] => prefixes.flatMap((prefix) => this.writing.get(prefix) ?? []);
    if (writers().length > 0) {
      const waited = new AbortController();
      const timedOut = this.clock
        .sleep(MAX_WAIT_MS, AbortSignal.any([signal, waited.signal]))
        .catch(() => undefined)
        .then(() => true);
      // When a writer fails, the next one that waits takes its place.
      while (writers().length > 0)
        if (await Promise.race([timedOut, Promise.all(writers()).then(() => false)])) break;
      waited.abort();
      signal.throwIfAborted();
    }

    const now = this.clock.now();
    for (const [prefix, until] of this.warmUntil) if (until <= now) this.warmUntil.delete(prefix);
    let cold = prefixes.filter((prefix) => !this.warmUntil.has(prefix) && !this.writing.has(prefix));
    let done = (): void => undefined;
    const writing = new Promise<void>((resolve) => (done = resolve));
    for (const prefix of cold) this.writing.set(prefix, writing);
    return (written) => {
      if (written) for (const prefix of prefixes) this.warmUntil.set(prefix, now + ttlMs);
      for (const prefix of cold) this.writing.delete(prefix);
      cold = [];
      done();
    };
  }
}
