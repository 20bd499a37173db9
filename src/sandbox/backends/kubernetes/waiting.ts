import { setTimeout as sleep } from "node:timers/promises";
import type { StartOptions } from "../../backend.ts";
import { ApiFailure } from "./cluster.ts";

/** Polled and not watched: a start is short, and a poll needs no care when the API server restarts. */
const POLL_MS = { first: 200, longest: 2000 };

/** Looks again and again, ever more rarely. `look` is told for how many milliseconds that has gone on. */
export async function pollUntil(
  signal: AbortSignal | undefined,
  look: (waitedMs: number) => Promise<boolean>,
): Promise<void> {
  const began = Date.now();
  while (!(await look(Date.now() - began))) {
    const pause = Math.min(Math.max((Date.now() - began) / 10, POLL_MS.first), POLL_MS.longest);
    await sleep(pause, undefined, { signal });
  }
}

/** A ResourceQuota refuses where a full cluster would queue. Here the two are alike. */
export function withinQuota({ signal, onHeld }: StartOptions, create: () => Promise<unknown>): Promise<void> {
  return pollUntil(signal, async () => {
    try {
      await create();
      return true;
    } catch (error) {
      const excess = error instanceof ApiFailure && /exceeded quota: (.*)/.exec(error.message)?.[1];
      if (!excess) throw error;
      onHeld?.(`The namespace is over its quota ${excess}. Waiting for room.`, "crowded");
      return false;
    }
  });
}
