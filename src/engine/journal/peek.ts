import Sqlite, { type Database } from "better-sqlite3";
import { replay } from "../../protocol/reducer/reduce.ts";
import { EMPTY_STATE, FOLD_VERSION, type State } from "../../protocol/state.ts";
import { formatOf } from "./migrations.ts";
import { parseEvent, type Row } from "./stored-event.ts";

/** Reads a database of the state folder from outside the engine, whether one runs or not. */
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
    const snapshot = db
      .prepare<[string], string>("SELECT state FROM snapshots WHERE fold = ?")
      .pluck()
      .get(FOLD_VERSION);
    const stored = snapshot === undefined ? EMPTY_STATE : (JSON.parse(snapshot) as State);
    const later = db.prepare<[number], Row>("SELECT seq, at, data FROM events WHERE seq > ? ORDER BY seq");
    return replay(
      stored,
      later.all(stored.seq).map((row) => parseEvent(row, file)),
    );
  });
}
