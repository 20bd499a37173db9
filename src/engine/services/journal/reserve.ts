import { randomBytes } from "node:crypto";
import { rmSync, statfsSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { isDiskFull } from "./trouble.ts";

const RESERVE_BYTES = 4 * 2 ** 20;
/** With less than this beside the reserve, no step is begun. */
const ROOM_FOR_A_STEP = 2 ** 20;

/** Disk space that is set aside, so that on a full disk the journal can still record how the steps in flight ended. */
export class Reserve {
  readonly #file: string;
  #isHeld: boolean;

  constructor(journalFile: string) {
    this.#file = `${journalFile}-reserve`;
    this.#isHeld = statSync(this.#file, { throwIfNoEntry: false })?.size === RESERVE_BYTES;
  }

  /** Whether new work may begin. Sets the reserve aside first, if need be. */
  hasRoom(): boolean {
    const { blocks, bavail, bsize } = statfsSync(path.dirname(this.#file));
    // Some network file systems report no size at all.
    if (blocks > 0 && bavail * bsize < ROOM_FOR_A_STEP + (this.#isHeld ? 0 : RESERVE_BYTES)) return false;
    if (this.#isHeld) return true;
    try {
      // Zeros would take no space on a disk that compresses.
      writeFileSync(this.#file, randomBytes(RESERVE_BYTES), { mode: 0o600 });
      this.#isHeld = true;
    } catch (error) {
      this.#release();
      if (!isDiskFull(error)) throw error;
    }
    return this.#isHeld;
  }

  /** Runs `write`, and if the disk is full, once more in the reserve's space. */
  cover<Result>(write: () => Result): Result {
    try {
      return write();
    } catch (error) {
      if (!isDiskFull(error)) throw error;
      this.#release();
      return write();
    }
  }

  #release(): void {
    rmSync(this.#file, { force: true });
    this.#isHeld = false;
  }
}
