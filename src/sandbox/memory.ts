// Decides from a machine's free memory whether one more sandbox fits on it.
import { unlessAborted } from "./unless-aborted.ts";

/** What a new sandbox is expected to use. Its quota is only a cap, which few come near. */
const EXPECTED_BYTES = 2 ** 30;
/** How long after its start a sandbox's set-up takes to show in a reading. */
const RAMP_UP_MS = 30_000;
export const READING_VALID_MS = 1000;
const READING_TIMEOUT_MS = 3000;

/** A sandbox's need for memory on the machine that would run it. */
export interface MemoryNeed {
  /** The same for all sandboxes that share the memory. */
  machine: string;
  quotaBytes: number;
  /** The machine's free memory in bytes, or null when it cannot tell. */
  measure: () => Promise<number | null>;
}

/** Memory that is counted as used, although no reading shows it yet. */
export interface Reservation {
  /** The sandbox runs, so the reservation ends once readings include its use. */
  started(): void;
  release(): void;
}

export class MachineMemory {
  #free: number | null = null;
  #readAt = -Infinity;
  #reading: Promise<void> | undefined;
  readonly #reserved = new Map<Reservation, number>();

  get isStale(): boolean {
    return performance.now() - this.#readAt >= READING_VALID_MS;
  }

  /** A sandbox has stopped, so there may be more room. */
  expireReading(): void {
    this.#readAt = -Infinity;
  }

  /** Never rejects. When the machine does not answer, the last reading stands. */
  refresh({ measure }: MemoryNeed): Promise<void> {
    return (this.#reading ??= unlessAborted(measure(), AbortSignal.timeout(READING_TIMEOUT_MS))
      .catch(() => null)
      .then((free) => {
        this.#free = free ?? this.#free;
        this.#readAt = performance.now();
        this.#reading = undefined;
      }));
  }

  /** Why that many sandboxes do not fit, or null when they do. It has no figure that changes while one waits. */
  shortage(need: MemoryNeed, sandboxes = 1): string | null {
    if (this.#free === null) return null;
    const wanted = expectedUse(need) * sandboxes;
    const reserved = [...this.#reserved.values()].reduce((sum, bytes) => sum + bytes, 0);
    if (this.#free - reserved >= wanted) return null;
    const size = wanted < 2 ** 30 ? `${Math.round(wanted / 2 ** 20)} MiB` : `${wanted / 2 ** 30} GiB`;
    return this.#free < wanted
      ? `Waiting for memory: Docker's machine has less than ${size} free. Stop something there, or give it more.`
      : "Waiting for memory: what Docker's machine has free is kept for sandboxes that are starting.";
  }

  reserve(need: MemoryNeed): Reservation {
    const release = (): void => void this.#reserved.delete(reservation);
    const reservation: Reservation = { started: () => void setTimeout(release, RAMP_UP_MS).unref(), release };
    this.#reserved.set(reservation, expectedUse(need));
    return reservation;
  }
}

function expectedUse({ quotaBytes }: MemoryNeed): number {
  return Math.min(EXPECTED_BYTES, quotaBytes);
}
