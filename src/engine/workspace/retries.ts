import type { TaskHandle } from "./task-handle.ts";

/** Each way in which the engine by itself asks the model again at a cost, and after how many it pauses the task. */
const LIMITS = {
  brokenStreams: 5,
  unusableReplies: 3,
  cutTexts: 4,
  pausedTurns: 10,
  briefWindows: 6,
  lostShells: 5,
  handedBack: 10,
  missingPlans: 4,
  failedCommits: 2,
  heldBack: 3,
};

type Kind = keyof typeof LIMITS;

/** Counts a task's paid retries. They start again whenever it has stopped, since it then takes a person to go on. */
export class Retries {
  #counts: Partial<Record<Kind, number>> = {};
  #base: string | undefined;

  /** Counts one. Returns the limit once that is reached. */
  count(kind: Kind, extra = 0): number | null {
    const count = (this.#counts[kind] ?? 0) + 1;
    const isLast = count >= LIMITS[kind] + extra;
    this.#counts[kind] = isLast ? 0 : count;
    return isLast ? count : null;
  }

  forget(...kinds: Kind[]): void {
    for (const kind of kinds) this.#counts[kind] = 0;
  }

  /** Only a whole reply ends a run of bad ones, so that two kinds in turn cannot excuse each other. */
  gotWholeReply(): void {
    this.forget("brokenStreams", "unusableReplies", "cutTexts", "pausedTurns");
  }

  /** Work that comes back on a newer base, as from the merge queue, is not the same work again. */
  workIsOn(base: string): void {
    if (base !== this.#base) this.forget("handedBack");
    this.#base = base;
  }

  reset(): void {
    this.#counts = {};
  }
}

/** Counts a paid retry, and at its limit pauses the task. True when the task may go on. */
export function mayRetry(
  handle: TaskHandle,
  kind: Kind,
  reason: (times: number) => string,
  extra = 0,
): boolean {
  const times = handle.retries.count(kind, extra);
  if (times !== null) handle.pauseFor(reason(times));
  return times === null;
}
