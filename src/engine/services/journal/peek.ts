import Sqlite, { type Database } from "better-sqlite3";
import type { State } from "../../../protocol/state.ts";
import { formatOf } from "./migrations.ts";
import { storedState } from "./stored-state.ts";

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
    return storedState(db).state;
  });
}
