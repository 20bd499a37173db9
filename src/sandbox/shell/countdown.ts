const MAX_TIMER_MS = 2 ** 31 - 1;

/** A timer that can be held, so that a person's time at the shell is not charged to the agent's command. */
export class Countdown {
  private timer: NodeJS.Timeout | undefined;
  private runningSince = 0;

  constructor(
    private remainingMs: number,
    private readonly onZero: () => void,
  ) {}

  start(): void {
    this.runningSince = performance.now();
    this.timer = setTimeout(this.onZero, Math.max(0, Math.min(this.remainingMs, MAX_TIMER_MS)));
  }

  hold(): void {
    if (!this.timer) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.remainingMs -= performance.now() - this.runningSince;
  }
}
