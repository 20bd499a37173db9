import type { NewEvent } from "../../protocol/events.ts";
import type { Clock } from "../base/clock.ts";
import type { Journal } from "../services/journal/journal.ts";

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

/** Tells each running task's log, which keeps the jump out of its budget. */
export function recordJump(journal: Journal, ms: number): void {
  const running = Object.values(journal.state.tasks).filter(({ state }) => state === "running");
  journal.append(...running.map(({ id }): NewEvent => ({ type: "clock.jumped", task: id, ms })));
}
