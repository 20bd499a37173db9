// The journal's format on disk, read-only access to it, and the state folder's lock.
import path from "node:path";
import Sqlite, { type Database } from "better-sqlite3";
import { z } from "zod";
import { type JournalEvent, NewEvent } from "../../../protocol/events.ts";
import { replay } from "../../../protocol/reducer/reduce.ts";
import { EMPTY_STATE, FOLD_VERSION, type State } from "../../../protocol/state.ts";
import { damaged, fromNewerRelease, nativeModuleFailure } from "../errors.ts";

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
  deriveWaits,
];

const Typed = z.object({ type: z.string().regex(/^[a-z]+\.[a-z_]+$/) });

export type Migration = (db: Database) => void;

export interface EventRow {
  seq: number;
  at: number;
  data: string;
}

/** The format is SQLite's `user_version`. A newer one is refused. */
export function formatOf(db: Database, migrations: readonly Migration[] = MIGRATIONS): number {
  const format = Number(db.pragma("user_version", { simple: true }));
  if (format > migrations.length)
    throw fromNewerRelease(db.name, `format ${format}; this one reads up to ${migrations.length}`);
  return format;
}

/** Brings a database to the newest format, in one transaction. */
export function migrate(db: Database, migrations: readonly Migration[] = MIGRATIONS): void {
  const format = formatOf(db, migrations);
  if (format === migrations.length) return;
  db.transaction(() => {
    for (const step of migrations.slice(format)) step(db);
    db.pragma(`user_version = ${migrations.length}`);
  })();
}

/** Null when the row is damaged. Throws for a valid event of a type that this release does not know. */
export function readEvent({ seq, at, data }: EventRow, file: string): JournalEvent | null {
  let stored: unknown;
  try {
    stored = JSON.parse(data);
  } catch {
    return null;
  }
  const event = NewEvent.safeParse(stored).data;
  if (event) return { seq, at, ...event };
  const type = Typed.safeParse(stored).data?.type;
  if (type === undefined || NewEvent.options.some(({ shape }) => shape.type.value === type)) return null;
  throw fromNewerRelease(file, `it has an event "${type}"`);
}

export function parseEvent(row: EventRow, file: string): JournalEvent {
  const event = readEvent(row, file);
  if (!event) throw damaged(file, `event ${row.seq} cannot be read`);
  return event;
}

/** The latest snapshot, with the events after it folded in. */
export function storedState(db: Database): { state: State; snapshotSeq: number } {
  const snapshot = snapshotIn(db);
  return { state: replay(snapshot, eventsAfter(db, snapshot.seq)), snapshotSeq: snapshot.seq };
}

/** Opens a database of the state folder read-only, whether or not an engine is running. */
export function peek<Result>(file: string, read: (db: Database) => Result): Result {
  const db = new Sqlite(file, { readonly: true, fileMustExist: true, timeout: 500 });
  try {
    return read(db);
  } finally {
    db.close();
  }
}

export function peekState(file: string): State {
  return peek(file, (db) => {
    formatOf(db);
    return storedState(db).state;
  });
}

/** Loads the native addon, which is the only way to know that it works. */
export function sqliteVersion(): string {
  try {
    const db = new Sqlite(":memory:");
    const version = String(db.prepare("SELECT sqlite_version()").pluck().get());
    db.close();
    return version;
  } catch (error) {
    throw nativeModuleFailure(error) ?? error;
  }
}

/**
 * Locks the state folder, or returns null when another process holds it. SQLite takes a kernel lock, so it is
 * released however the process ends.
 */
export function lockStateFolder(stateFolder: string): { close(): void } | null {
  // Two engines that start together can each block the other for a moment, hence the timeout.
  const db = new Sqlite(path.join(stateFolder, "engine.lock"), { timeout: 100 });
  try {
    return db.exec("BEGIN EXCLUSIVE");
  } catch (error) {
    db.close();
    if (error instanceof Sqlite.SqliteError && error.code === "SQLITE_BUSY") return null;
    throw error;
  }
}

/** A missing or damaged snapshot gives the empty state, so every event is replayed. */
function snapshotIn(db: Database): State {
  const select = db.prepare<[string], string>("SELECT state FROM snapshots WHERE fold = ?");
  const json = select.pluck().get(FOLD_VERSION);
  try {
    return json === undefined ? EMPTY_STATE : (JSON.parse(json) as State);
  } catch {
    return EMPTY_STATE;
  }
}

function* eventsAfter(db: Database, seq: number): Generator<JournalEvent> {
  const later = db.prepare<[number], EventRow>("SELECT seq, at, data FROM events WHERE seq > ? ORDER BY seq");
  for (const row of later.iterate(seq)) yield parseEvent(row, db.name);
}

/** Format 2 has no `waitsFor`, so it is derived from the reason. */
export function deriveWaits(db: Database): void {
  db.exec(`
    UPDATE events SET data = json_set(data, '$.waitsFor', CASE
      WHEN data ->> 'reason' = 'Your turn. Reply, or finish to commit and check.' THEN 'turn'
      WHEN data ->> 'reason' = 'Interrupted. Send an instruction, or resume.' THEN 'instruction'
      WHEN data ->> 'reason' GLOB '[0-9]* of [0-9]* subtasks done. *' THEN 'subtask'
      ELSE 'approval' END)
    WHERE CASE WHEN type IN ('task.moved', 'task.held') AND json_valid(data) THEN data ->> 'waitsFor' IS NULL
      AND (data ->> 'state' = 'waiting' OR data ->> 'reason' = 'Interrupted. Send an instruction, or resume.') END
  `);
}
