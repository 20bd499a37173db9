import { EventEmitter, once } from "node:events";

/** A clock that moves only when told to. It starts at nine in the morning, local time. */
export class ManualClock {
  #now = new Date(2030, 0, 15, 9).getTime();
  #sleepers = new Set();
  #events = new EventEmitter();
  #skippedMs;

  /** A sleep of up to `skippedMs`, such as a backoff, moves the clock by itself. */
  constructor(skippedMs = 0) {
    this.#skippedMs = skippedMs;
  }

  /** How far somebody has set the time of day from the truth. */
  offsetMs = 0;

  now = () => this.#now + this.offsetMs;

  steady = () => this.#now;

  sleep = (ms, signal) =>
    new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const end = (settle) => {
        this.#sleepers.delete(sleeper);
        signal.removeEventListener("abort", abort);
        settle();
      };
      const abort = () => end(() => reject(signal.reason));
      const sleeper = { until: this.#now + ms, wake: () => end(resolve) };
      signal.addEventListener("abort", abort);
      this.#sleepers.add(sleeper);
      this.#events.emit("sleep");
      if (ms <= this.#skippedMs) this.jump(Math.max(0, ms));
    });

  /** How long each sleeper has yet to sleep, shortest first. */
  get waits() {
    return [...this.#sleepers].map(({ until }) => until - this.#now).sort((a, b) => a - b);
  }

  /** The time passes all at once, as under a laptop's closed lid. */
  jump(ms) {
    this.#now += Math.ceil(ms);
    for (const { until, wake } of [...this.#sleepers]) if (until <= this.#now) wake();
  }

  /** Resolves once `count` sleepers are due within `withinMs`. */
  async untilAsleep({ count = 1, withinMs = Infinity } = {}) {
    while (this.waits.filter((ms) => ms <= withinMs).length < count) await once(this.#events, "sleep");
  }

  /** Waits for a sleeper, and moves on to the moment at which the first one wakes. */
  async wakeNext({ withinMs = Infinity } = {}) {
    await this.untilAsleep({ withinMs });
    this.jump(this.waits[0]);
  }
}
