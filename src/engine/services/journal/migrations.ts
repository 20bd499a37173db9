import type { Database } from "better-sqlite3";
import { fromNewerRelease } from "./trouble.ts";

export type Migration = (db: Database) => void;

/** Step N takes a journal from format N to N + 1. A released step is never edited. */
export const MIGRATIONS: readonly Migration[] = [
  (db) =>
    db.exec(`
      CREATE TABLE events (seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, type TEXT NOT NULL, task TEXT, root TEXT, data TEXT NOT NULL) STRICT;
      CREATE INDEX events_by_task ON events (task, seq);
      CREATE INDEX events_by_root ON events (root, seq);
      CREATE INDEX events_by_type ON events (task, type, seq);
      CREATE TABLE blobs (id TEXT PRIMARY KEY, data TEXT NOT NULL) STRICT;
      CREATE TABLE snapshots (fold TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
    `),
  (db) => db.exec("CREATE TABLE pruned (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID"),
  // Format 2 says what a task waits for only in words.
  (db) =>
    db.exec(`
      UPDATE events SET data = json_set(data, '$.waitsFor', CASE
        WHEN data ->> 'reason' = 'Your turn. Reply, or finish to commit and check.' THEN 'turn'
        WHEN data ->> 'reason' = 'Interrupted. Send an instruction, or resume.' THEN 'instruction'
        WHEN data ->> 'reason' GLOB '[0-9]* of [0-9]* subtasks done. *' THEN 'subtask'
        ELSE 'approval' END)
      WHERE CASE WHEN type IN ('task.moved', 'task.held') AND json_valid(data)
        THEN data ->> 'state' = 'waiting' OR data ->> 'reason' = 'Interrupted. Send an instruction, or resume.' END
    `),
];

/** The format is SQLite's `user_version`. A newer one is refused. */
export function formatOf(db: Database, migrations: readonly Migration[] = MIGRATIONS): number {
  const format = Number(db.pragma("user_version", { simple: true }));
  if (format > migrations.length)
    throw fromNewerRelease(db.name, `format ${format}; this one reads up to ${migrations.length}`);
  return format;
}

/** Brings a journal to the newest format, all the way or not at all. */
export function migrate(db: Database, migrations: readonly Migration[] = MIGRATIONS): void {
  const format = formatOf(db, migrations);
  if (format === migrations.length) return;
  db.transaction(() => {
    for (const step of migrations.slice(format)) step(db);
    db.pragma(`user_version = ${migrations.length}`);
  })();
}
