/** A token bucket for each of several senders: `burst` at once, and then `perSecond`. */
export class Allowance {
  readonly #intervalMs: number;
  readonly #burstMs: number;
  readonly #now: () => number;
  /** When each sender's bucket is full again. */
  readonly #fullAt = new Map<string, number>();

  constructor({ burst, perSecond }: { burst: number; perSecond: number }, now: () => number) {
    this.#intervalMs = 1000 / perSecond;
    this.#burstMs = burst * this.#intervalMs;
    this.#now = now;
  }

  take(sender: string): boolean {
    const now = this.#now();
    for (const [other, fullAt] of this.#fullAt) if (fullAt <= now) this.#fullAt.delete(other);
    const fullAt = (this.#fullAt.get(sender) ?? now) + this.#intervalMs;
    if (fullAt - now > this.#burstMs) return false;
    this.#fullAt.set(sender, fullAt);
    return true;
  }
}
