/** Each reason for a paid retry, and after how many in a row the task pauses. */
const LIMITS = {
  brokenStreams: 5,
  brokenServices: 2,
  givenUp: 10,
  unusableReplies: 3,
  cutTexts: 4,
  pausedTurns: 10,
  stoppedShort: 4,
  shortSessions: 6,
  lostShells: 5,
  handedBack: 10,
  missingPlans: 4,
  failedCommits: 2,
  heldBack: 3,
};

type RetryKind = keyof typeof LIMITS;

/** Counts a task's paid retries. They start again whenever it has stopped, since it then takes a person to go on. */
export class Retries {
  #counts: Partial<Record<RetryKind, number>> = {};
  #base: string | undefined;

  /** Counts one. Returns the limit once that is reached. */
  count(kind: RetryKind, extra = 0): number | null {
    const count = (this.#counts[kind] ?? 0) + 1;
    const isLast = count >= LIMITS[kind] + extra;
    this.#counts[kind] = isLast ? 0 : count;
    return isLast ? count : null;
  }

  forget(...kinds: RetryKind[]): void {
    for (const kind of kinds) this.#counts[kind] = 0;
  }

  /** Only a whole reply ends a run of bad ones, so that two kinds in turn cannot reset each other's count. */
  gotWholeReply(): void {
    this.forget("brokenStreams", "brokenServices", "unusableReplies", "cutTexts", "pausedTurns");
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
  task: { retries: Retries; pauseFor(problem: string): void },
  kind: RetryKind,
  reason: (times: number) => string,
  extra = 0,
): boolean {
  const times = task.retries.count(kind, extra);
  if (times !== null) task.pauseFor(reason(times));
  return times === null;
}
