import { hash } from "node:crypto";
import type { Database, Statement } from "better-sqlite3";
import { wellFormed } from "../../base/json.ts";
import { damaged } from "../errors.ts";

/** What a pruned body reads as. */
const PRUNED = [{ type: "text", text: "[pruned]" }];
const BULKY_BYTES = 512;

/** Bodies are shared by content, so one is pruned only if no other task refers to it. */
const PRUNABLE = `
  SELECT body FROM (
    SELECT task, data ->> 'body' AS body FROM events
    WHERE type IN ('model.replied', 'tool.called', 'tool.finished', 'check.finished', 'setup.finished')
    UNION ALL SELECT task, value FROM events, json_each(data, '$.blocks') WHERE events.type IN ('helper.requested', 'helper.replied'))
  GROUP BY body HAVING min(task IN (SELECT value FROM json_each(?)))`;

/** All that only these tasks refer to, but for the person's messages. */
const ERASABLE = `
  SELECT body FROM (
    SELECT task, type, coalesce(data ->> 'body', data ->> 'taskPart') AS body FROM events
    UNION ALL SELECT task, events.type, value FROM events, json_each(data, '$.blocks') WHERE events.type IN ('model.requested', 'helper.requested', 'helper.replied')
    UNION ALL SELECT task, type, data ->> 'summary' FROM events WHERE type = 'summary.finished')
  GROUP BY body HAVING min(task IN (SELECT value FROM json_each(?)) AND type != 'task.instructed')`;

/** Bulky bodies as JSON, addressed by content, so that events and state stay small. */
export class Blobs {
  readonly #db: Database;
  #unwritten = new Map<string, string>();
  /** Those of the last write, which the next step usually reads. */
  #latest = new Map<string, string>();
  readonly #insert: Statement<[string, string]>;
  readonly #select: Statement<[string], { data: string }>;
  readonly #selectPruned: Statement<[string]>;

  constructor(db: Database) {
    this.#db = db;
    this.#insert = db.prepare("INSERT OR IGNORE INTO blobs (id, data) VALUES (?, ?)");
    this.#select = db.prepare("SELECT data FROM blobs WHERE id = ?");
    this.#selectPruned = db.prepare("SELECT 1 FROM pruned WHERE id = ?");
  }

  /** The body reaches the disk with the next event, in the same transaction. */
  put(value: unknown): string {
    // The model service refuses a lone surrogate, and would refuse every later request that repeats it.
    const data = wellFormed(JSON.stringify(value));
    const id = hash("sha256", data);
    this.#unwritten.set(id, data);
    return id;
  }

  get(id: string): unknown {
    const data = this.#unwritten.get(id) ?? this.#latest.get(id) ?? this.#select.get(id)?.data;
    if (data === undefined && this.isPruned(id)) return PRUNED;
    try {
      return JSON.parse(data ?? "");
    } catch {
      throw damaged(this.#db.name, `the body ${id.slice(0, 12)} cannot be read`);
    }
  }

  /** Takes the id of a body or of a session. A pruned session cannot be sent again. */
  isPruned(id: string): boolean {
    return this.#selectPruned.get(id) !== undefined;
  }

  /** Drops these tasks' long replies and outputs. Their events stay, and the space is used again. */
  prune(tasks: string[], sessions: string[]): { bodies: number; bytes: number } {
    return this.#drop(`octet_length(data) > ${BULKY_BYTES} AND id IN (${PRUNABLE})`, tasks, sessions);
  }

  /** For tasks that will never resume: also drops short bodies, images, summaries and notes to the agent. */
  erase(tasks: string[]): void {
    this.#drop(`id IN (${ERASABLE})`, tasks, []);
  }

  #drop(condition: string, tasks: string[], sessions: string[]): { bodies: number; bytes: number } {
    const drop = this.#db.prepare<[string], { id: string; bytes: number }>(
      `DELETE FROM blobs WHERE ${condition} RETURNING id, octet_length(data) AS bytes`,
    );
    const note = this.#db.prepare("INSERT OR IGNORE INTO pruned (id) VALUES (?)");
    this.#latest.clear();
    return this.#db.transaction(() => {
      const dropped = drop.all(JSON.stringify(tasks));
      for (const id of [...dropped.map((body) => body.id), ...sessions]) note.run(id);
      return { bodies: dropped.length, bytes: dropped.reduce((sum, { bytes }) => sum + bytes, 0) };
    })();
  }

  /** For the journal: `write` inside its transaction, and `committed` after it. */
  write(): void {
    for (const [id, data] of this.#unwritten) this.#insert.run(id, data);
  }

  committed(): void {
    [this.#latest, this.#unwritten] = [this.#unwritten, new Map<string, string>()];
  }
}
