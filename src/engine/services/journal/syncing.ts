import type { Database } from "better-sqlite3";
import type { NewEvent } from "../../../protocol/events.ts";

/**
 * Every write survives a killed engine. These alone do not wait for the disk, and reach it with the next one
 * that does. A power cut that takes them leaves a reply to ask for again, or a call whose outcome is unknown.
 */
const MAY_FOLLOW = new Set<NewEvent["type"]>(["model.requested", "model.replied", "tool.finished"]);

/** Decides which of the journal's transactions wait for the disk. */
export class Syncing {
  readonly #db: Database;
  #level = "FULL";

  constructor(db: Database) {
    this.#db = db;
  }

  prepareFor(events: NewEvent[]): void {
    const level = events.every(({ type }) => MAY_FOLLOW.has(type)) ? "NORMAL" : "FULL";
    if (level !== this.#level) this.#db.exec(`PRAGMA synchronous = ${level}`);
    this.#level = level;
  }
}
