export interface Slot {
  /** Marks the slot idle: once `graceMs` have passed and someone is queueing, `evict` is asked to release it. */
  park(graceMs: number, evict: () => void): void;
  /** Marks the slot busy again. */
  unpark(): void;
  release(): void;
}

interface Waiter {
  limit: number;
  group: string;
  grant: (slot: Slot) => void;
}

/** Bounds how many sandboxes run, and queues the rest. The group with the fewest slots goes first, and then whoever came first. */
export class Pool {
  /** Each with its group. */
  readonly #held = new Map<Slot, string>();
  /** Parked slots whose grace is over, the longest parked first. */
  readonly #evictable = new Map<Slot, () => void>();
  readonly #evicting = new Set<Slot>();
  readonly #queue = new Set<Waiter>();

  /** Waits until fewer than `limit` slots are held. */
  acquire(limit: number, signal: AbortSignal, group = ""): Promise<Slot> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const waiter = { limit, group, grant: resolve };
      signal.addEventListener("abort", () => {
        if (this.#queue.delete(waiter)) reject(signal.reason as Error);
      });
      this.#queue.add(waiter);
      this.#admit();
    });
  }

  /** A slot at once, over the limit if need be, for a person who should not queue behind agents. */
  acquireNow(group = ""): Slot {
    let grace: NodeJS.Timeout | undefined;
    const slot: Slot = {
      park: (graceMs, evict) => {
        slot.unpark();
        grace = setTimeout(() => {
          this.#evictable.set(slot, evict);
          this.#admit();
        }, graceMs).unref();
      },
      unpark: () => {
        clearTimeout(grace);
        this.#evictable.delete(slot);
        // A waiter was expecting this slot, so another may have to be evicted.
        if (this.#evicting.delete(slot)) this.#admit();
      },
      release: () => {
        this.#held.delete(slot);
        slot.unpark();
        this.#admit();
      },
    };
    this.#held.set(slot, group);
    return slot;
  }

  #admit(): void {
    const share = ({ group }: Waiter): number =>
      [...this.#held.values()].filter((holder) => holder === group).length;
    for (;;) {
      const [next] = [...this.#queue]
        .filter(({ limit }) => this.#held.size < limit)
        .sort((a, b) => share(a) - share(b));
      if (!next) break;
      this.#queue.delete(next);
      next.grant(this.acquireNow(next.group));
    }
    for (const [slot, evict] of this.#evictable) {
      if (this.#evicting.size >= this.#queue.size) break;
      this.#evictable.delete(slot);
      this.#evicting.add(slot);
      evict();
    }
  }
}
