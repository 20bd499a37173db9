import { setTimeout as sleep } from "node:timers/promises";
import { LONGEST_TIMER_MS } from "../../protocol/timers.ts";

export const SYSTEM_CLOCK: Clock = {
  now: Date.now,
  steady: () => performance.now(),
  sleep: (ms, signal) => sleep(Math.min(Math.max(0, ms), LONGEST_TIMER_MS), undefined, { signal }),
};

const MIN_JUMP_MS = 60_000;

/** The time source for cache expiry and budgets. Tests and benchmarks pass their own. */
export interface Clock {
  now: () => number;
  /** Monotonic, so it is the one to use for pacing. */
  steady: () => number;
  /** Rejects when `signal` is aborted. */
  sleep: (ms: number, signal: AbortSignal) => Promise<void>;
}

/** Wraps a clock. `now` first calls `onJump` if the system time was changed or the machine slept. */
export function detectingJumps(clock: Clock, onJump: (ms: number) => void): Clock {
  let offset = clock.now() - clock.steady();
  function now(): number {
    const before = offset;
    offset = clock.now() - clock.steady();
    if (Math.abs(offset - before) >= MIN_JUMP_MS) onJump(Math.round(offset - before));
    return clock.now();
  }
  return { now, steady: clock.steady, sleep: clock.sleep };
}
