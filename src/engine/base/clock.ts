import { setTimeout as sleep } from "node:timers/promises";

/** The time by which the cache expires and budgets run. Tests and benchmarks bring their own. */
export interface Clock {
  now: () => number;
  /** From an arbitrary start. Nobody can set it, so it is the one for pacing. */
  steady: () => number;
  /** Rejects when `signal` is aborted. */
  sleep: (ms: number, signal: AbortSignal) => Promise<void>;
}

export const SYSTEM_CLOCK: Clock = {
  now: Date.now,
  steady: () => performance.now(),
  sleep: (ms, signal) => sleep(Math.min(Math.max(0, ms), 2 ** 31 - 1), undefined, { signal }),
};

const SMALLEST_JUMP_MS = 60_000;

/** The same clock, which calls `onJump` before it gives the first time after being set, or after the machine slept. */
export function noticingJumps(clock: Clock, onJump: (ms: number) => void): Clock {
  let lead = clock.now() - clock.steady();
  function now(): number {
    const before = lead;
    lead = clock.now() - clock.steady();
    if (Math.abs(lead - before) >= SMALLEST_JUMP_MS) onJump(Math.round(lead - before));
    return clock.now();
  }
  return { now, steady: clock.steady, sleep: clock.sleep };
}
