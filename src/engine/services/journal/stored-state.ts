import type { Database } from "better-sqlite3";
import type { JournalEvent } from "../../../protocol/events.ts";
import { replay } from "../../../protocol/reducer/reduce.ts";
import { EMPTY_STATE, FOLD_VERSION, type State } from "../../../protocol/state.ts";
import { parseEvent, type Row } from "./stored-event.ts";

/** The latest snapshot, with the events after it folded in. */
export function storedState(db: Database): { state: State; snapshotSeq: number } {
  const snapshot = snapshotIn(db);
  return { state: replay(snapshot, eventsAfter(db, snapshot.seq)), snapshotSeq: snapshot.seq };
}

/** One that is missing or damaged is folded anew. */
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
  const later = db.prepare<[number], Row>("SELECT seq, at, data FROM events WHERE seq > ? ORDER BY seq");
  for (const row of later.iterate(seq)) yield parseEvent(row, db.name);
}
