import { MachineMemory, type MemoryNeed, READING_VALID_MS } from "./memory.ts";

export interface Slot {
  /** Its sandbox has started. */
  started(): void;
  /** Marks the slot idle: once `graceMs` have passed and someone is queueing, `evict` is asked to release it. */
  park(graceMs: number, evict: () => void): void;
  /** Marks the slot busy again. */
  unpark(): void;
  release(): void;
}

interface Waiter {
  limit: number;
  group: string;
  need: MemoryNeed | undefined;
  /** Told why memory keeps it waiting, or null when that is not the cause. */
  onShortage: (reason: string | null) => void;
  shortage: string | null;
  grant: (slot: Slot) => void;
}

interface Holder {
  group: string;
  machine: string | undefined;
}

/**
 * Bounds how many sandboxes run, by their number and by free memory, and queues the rest. The group with the
 * fewest slots goes first, and then whoever came first.
 */
export class Pool {
  readonly #held = new Map<Slot, Holder>();
  /** Parked slots whose grace is over, the longest parked first. */
  readonly #evictable = new Map<Slot, () => void>();
  readonly #evicting = new Set<Slot>();
  readonly #queue = new Set<Waiter>();
  readonly #machines = new Map<string, MachineMemory>();
  #nextReading: NodeJS.Timeout | undefined;

  /** Waits until fewer than `limit` slots are held, and the machine has the memory or no other slot. */
  acquire(
    limit: number,
    signal: AbortSignal,
    group = "",
    need?: MemoryNeed,
    onShortage: Waiter["onShortage"] = () => undefined,
  ): Promise<Slot> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const waiter = { limit, group, need, onShortage, shortage: null, grant: resolve };
      signal.addEventListener("abort", () => {
        if (this.#queue.delete(waiter)) reject(signal.reason as Error);
      });
      this.#queue.add(waiter);
      this.#admit();
    });
  }

  /** A slot at once, over the limit if need be, for a person who should not queue behind agents. */
  acquireNow(group = "", need?: MemoryNeed): Slot {
    const reservation = need && this.#memoryFor(need).reserve(need);
    let grace: NodeJS.Timeout | undefined;
    const slot: Slot = {
      started: () => reservation?.started(),
      park: (graceMs, evict) => {
        slot.unpark();
        // An idle sandbox is not about to grow.
        reservation?.release();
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
        reservation?.release();
        if (need) this.#memoryFor(need).expireReading();
        slot.unpark();
        this.#admit();
      },
    };
    this.#held.set(slot, { group, machine: need?.machine });
    return slot;
  }

  /**
   * Whether a sandbox without a slot fits now, and leaves room for one more task. A yes reserves its memory, so
   * that two who ask are not promised the same.
   */
  async admitExtra(need: MemoryNeed): Promise<boolean> {
    const memory = this.#memoryFor(need);
    if (memory.isStale) await memory.refresh(need);
    if (memory.shortage(need, 2) !== null) return false;
    memory.reserve(need).started();
    return true;
  }

  #admit(): void {
    const share = ({ group }: Waiter): number =>
      [...this.#held.values()].filter((holder) => holder.group === group).length;
    for (;;) {
      const [next] = [...this.#queue]
        .filter((waiter) => this.#obstacleOf(waiter) === null)
        .sort((a, b) => share(a) - share(b));
      if (!next) break;
      this.#queue.delete(next);
      next.grant(this.acquireNow(next.group, next.need));
    }
    const blocked = this.#watchMemory();
    for (const [slot, evict] of this.#evictable) {
      if (this.#evicting.size >= blocked) break;
      this.#evictable.delete(slot);
      this.#evicting.add(slot);
      evict();
    }
  }

  #obstacleOf({ limit, need }: Waiter): "limit" | "reading" | "memory" | null {
    if (this.#held.size >= limit) return "limit";
    if (!need) return null;
    if (![...this.#held.values()].some(({ machine }) => machine === need.machine)) return null;
    const memory = this.#memoryFor(need);
    if (memory.isStale) return "reading";
    return memory.shortage(need) === null ? null : "memory";
  }

  /** Takes the readings that waiters need, and tells them of a shortage. Returns how many are known not to fit. */
  #watchMemory(): number {
    clearTimeout(this.#nextReading);
    const due = new Map<MachineMemory, MemoryNeed>();
    let blocked = 0;
    for (const waiter of this.#queue) {
      const { need } = waiter;
      const obstacle = this.#obstacleOf(waiter);
      if (need && obstacle === "reading") {
        due.set(this.#memoryFor(need), need);
        continue;
      }
      blocked++;
      const shortage = need && obstacle === "memory" ? this.#memoryFor(need).shortage(need) : null;
      if (shortage !== waiter.shortage) waiter.onShortage((waiter.shortage = shortage));
    }
    for (const [memory, need] of due) void memory.refresh(need).then(() => this.#admit());
    if ([...this.#queue].some(({ shortage }) => shortage !== null))
      this.#nextReading = setTimeout(() => this.#admit(), READING_VALID_MS).unref();
    return blocked;
  }

  #memoryFor({ machine }: MemoryNeed): MachineMemory {
    const memory = this.#machines.get(machine) ?? new MachineMemory();
    this.#machines.set(machine, memory);
    return memory;
  }
}
