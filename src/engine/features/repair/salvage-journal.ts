import { hash, randomUUID } from "node:crypto";
import Sqlite, { type Database } from "better-sqlite3";
import type { JournalEvent, NewEvent } from "../../../protocol/events.ts";
import { isRoot } from "../../../protocol/kinds.ts";
import { reduce } from "../../../protocol/reducer/reduce.ts";
import {
  EMPTY_STATE,
  executionOf,
  isFinished,
  sessionOf,
  type State,
  type Task,
} from "../../../protocol/state.ts";
import { deriveWaits, type EventRow, migrate, readEvent } from "../../services/journal/database.ts";
import { Journal } from "../../services/journal/journal.ts";
import { toolResult } from "../../services/model/messages.ts";
import { scanRows } from "./sqlite-pages.ts";

const FIELDS_WITH_BODIES = /^(body|blocks|summary|agentVersion|projectPart|taskPart|persona)$/;
const BATCH_ROWS = 5000;

const OUTCOME_UNKNOWN =
  "Outcome unknown: pitwall's record of this call was damaged. Look at whether it ran before you repeat it.";

interface Salvaged {
  events: number;
  /** A lower bound, since rows cut off the file's end leave no trace. */
  lostEvents: number;
  lostBodies: number;
  /** SQLite could still count the events, and all of them are kept. */
  hasEveryEvent: boolean;
}

/** Writes a new journal with all that can be read of a damaged one, which is left as it is. */
export function salvageJournal(from: string, to: string): Salvaged {
  const db = new Sqlite(to);
  try {
    migrate(db);
    return db.transaction(() => {
      const highest = copyRows(from, db);
      const events = keepValidEvents(db, from);
      // The damaged journal may be of an earlier format.
      deriveWaits(db);
      const [last = -1] = tryQuery<number>(from, "SELECT coalesce(max(seq), 0) FROM events");
      const hasEveryEvent = last === events && highest === events;
      const { bodies, sessions } = findMissingBodies(db);
      const pruned = new Set(tryQuery<string>(from, "SELECT id FROM pruned"));
      const lostBodies = bodies.filter((id) => !pruned.has(id)).length;
      // A lost body reads as a pruned one. No transcript is sent again if any of them may have a hole.
      const mark = db.prepare("INSERT OR IGNORE INTO pruned (id) VALUES (?)");
      for (const id of [...pruned, ...bodies, ...(hasEveryEvent && lostBodies === 0 ? [] : sessions)])
        mark.run(id);
      return { events, lostEvents: Math.max(highest, last) - events, lostBodies, hasEveryEvent };
    })();
  } finally {
    db.close();
  }
}

/**
 * After events were lost, an open call may have run and an approval may have been answered. So this closes both,
 * and pauses every unfinished task. Returns their aliases.
 */
export function pauseUnfinishedTasks(file: string): string[] {
  const journal = new Journal(file);
  try {
    const tasks = Object.values(journal.state.tasks);
    for (const task of tasks) journal.append(...pauseEvents(journal, task));
    return tasks.filter((task) => !isFinished(task.state) && isRoot(task)).map(({ alias }) => alias);
  } finally {
    journal.close();
  }
}

/** Copies bodies that match their hash, and readable events into a temporary table. Returns the highest `seq` seen. */
function copyRows(from: string, db: Database): number {
  db.exec("CREATE TEMP TABLE found (seq INTEGER PRIMARY KEY, at INTEGER, data TEXT)");
  const addEvent = db.prepare("INSERT OR IGNORE INTO found VALUES (@seq, @at, @data)");
  const addBody = db.prepare("INSERT OR IGNORE INTO blobs (id, data) VALUES (?, ?)");
  let highest = 0;
  for (const { rowid: seq, values } of scanRows(from)) {
    const [id, at] = values;
    const data = values.at(-1);
    if (typeof data !== "string") continue;
    if (typeof id === "string" && id === hash("sha256", data)) addBody.run(id, data);
    // The type is stored twice, which tells a damaged one from a newer release's.
    if (typeof at !== "number" || !data.includes(`"type":"${String(values[2])}"`)) continue;
    highest = Math.max(highest, seq);
    if (readEvent({ seq, at, data }, from)) addEvent.run({ seq, at, data });
  }
  return highest;
}

/** Replays the events that were found, and keeps those whose project, task, execution and session exist. */
function keepValidEvents(db: Database, from: string): number {
  const page = db.prepare<[number], EventRow>(
    `SELECT * FROM found WHERE seq > ? ORDER BY seq LIMIT ${BATCH_ROWS}`,
  );
  const insert = db.prepare("INSERT INTO events (seq, at, type, task, root, data) VALUES (?, ?, ?, ?, ?, ?)");
  const isFree = db.prepare<[number], number>("SELECT count(*) = 0 FROM events WHERE seq = ?").pluck();
  let state = EMPTY_STATE;
  const keep = (event: JournalEvent): void => {
    const { seq, at, ...data } = event;
    const task = "task" in event ? event.task : null;
    state = reduce(state, event);
    insert.run(seq, at, event.type, task, state.tasks[task ?? ""]?.parent ?? task, JSON.stringify(data));
  };

  let kept = 0;
  for (let rows = page.all(0); rows.length > 0; rows = page.all(rows.at(-1)?.seq ?? 0)) {
    for (const event of rows.flatMap((row) => readEvent(row, from) ?? [])) {
      const placeholder = placeholderFor(event, state);
      let gap = event.seq - 1;
      while (placeholder && gap > 0 && !isFree.get(gap)) gap--;
      if (placeholder && gap > 0) keep({ ...placeholder, seq: gap });
      if (!hasItsRecords(event, state)) continue;
      keep(event);
      kept++;
    }
  }
  return kept;
}

/** A lost project comes back without a folder, and is found again like one that has moved. */
function placeholderFor(event: JournalEvent, state: State): JournalEvent | null {
  const { seq, at } = event;
  if (event.type === "task.created" && event.by && !state.projects[event.project]) {
    const { project, by } = event;
    const root = `/lost/${project}`;
    return { seq, at, type: "project.added", project, person: by.person, root, name: "lost" };
  }
  const lacksExecution = "execution" in event && state.tasks[event.task]?.execution === null;
  if (!lacksExecution || event.type === "execution.started") return null;
  return { seq, at, type: "execution.started", task: event.task, execution: event.execution };
}

function hasItsRecords(event: JournalEvent, { projects, tasks, executions, sessions }: State): boolean {
  if (event.type === "task.created")
    return event.project in projects && (event.parent === null || event.parent in tasks);
  if ("task" in event && !(event.task in tasks)) return false;
  if ("child" in event && !(event.child in tasks)) return false;
  if ("execution" in event && event.type !== "execution.started" && !(event.execution in executions))
    return false;
  return !("session" in event) || event.type === "session.started" || event.session in sessions;
}

/** The bodies that events name and the journal lacks, and every session. */
function findMissingBodies(db: Database): { bodies: string[]; sessions: string[] } {
  const hasBody = db.prepare<[string], number>("SELECT count(*) FROM blobs WHERE id = ?").pluck();
  const [lost, sessions] = [new Set<string>(), new Set<string>()];
  for (const data of db.prepare<[], string>("SELECT data FROM events").pluck().iterate()) {
    JSON.parse(data, (field, value: unknown) => {
      if (field === "session") sessions.add(String(value));
      for (const id of FIELDS_WITH_BODIES.test(field) ? [value].flat() : [])
        if (typeof id === "string" && /^[0-9a-f]{64}$/.test(id) && !hasBody.get(id)) lost.add(id);
      return value;
    });
  }
  return { bodies: [...lost], sessions: [...sessions] };
}

/** Empty if SQLite cannot run the query on the damaged file. */
function tryQuery<Value>(file: string, query: string): Value[] {
  const db = new Sqlite(file, { readonly: true });
  try {
    return db.prepare<[], Value>(query).pluck().all();
  } catch {
    return [];
  } finally {
    db.close();
  }
}

function pauseEvents({ state, blobs }: Journal, task: Task): NewEvent[] {
  const ids = { task: task.id, execution: executionOf(state, task)?.id ?? randomUUID() };
  const session = sessionOf(state, task);
  const events: NewEvent[] = task.execution === null ? [{ type: "execution.started", ...ids }] : [];
  for (const { id: approval, alias, call, task: owner } of Object.values(state.approvals))
    if (owner === task.id && call !== null)
      events.push({ type: "approval.withdrawn", ...ids, approval, alias });
  for (const { id: call } of session?.calls ?? []) {
    const body = blobs.put(toolResult(call, OUTCOME_UNKNOWN, true));
    events.push({ type: "tool.finished", ...ids, session: session?.id ?? "", call, failed: true, body });
  }
  if (isFinished(task.state)) return events;
  const reason = `The journal was repaired, and some of its record may be lost. \`pitwall resume ${task.alias}\` carries on.`;
  events.push({ type: "task.moved", task: task.id, state: "paused", reason, by: null, afterCrash: true });
  return events;
}
