import { randomBytes } from "node:crypto";
import { EventEmitter } from "node:events";
import { rmSync, statfsSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import Sqlite, { type Database, type Statement } from "better-sqlite3";
import { type EventOf, type JournalEvent, NewEvent } from "../../../protocol/events.ts";
import { reduceInPlace } from "../../../protocol/reducer/reduce.ts";
import { FOLD_VERSION, type State } from "../../../protocol/state.ts";
import { toStorageFailure, isDiskFull } from "../errors.ts";
import { Blobs } from "./blobs.ts";
import { migrate, parseEvent, type EventRow, storedState } from "./database.ts";
import { Waiters } from "./waiters.ts";

/** A snapshot costs by the number of tasks, so with many it is taken less often. */
const EVENTS_PER_SNAPSHOT = { least: 2000, perTask: 8 };

/**
 * These events do not wait for fsync. They survive a killed engine, and reach the disk with the next event that
 * waits. After a power cut, a lost reply is requested again and a lost result is reported as unknown.
 */
const SYNCED_LATER = new Set<NewEvent["type"]>([
  "model.requested",
  "model.replied",
  "tool.finished",
  "helper.requested",
  "helper.replied",
  "gateway.requested",
  "gateway.finished",
]);

/** At least this many of the latest events stay in memory, since each turn reads back what it has just written. */
const RECENT_EVENTS = 128;

const RESERVE_BYTES = 4 * 2 ** 20;
/** No step starts with less free space than this, besides the reserve. */
const MIN_FREE_BYTES = 2 ** 20;

type PageQuery = Statement<[string, number, number, number], EventRow>;

interface Page {
  after?: number;
  before?: number;
  limit?: number;
  /** With the events of the task's subtasks. */
  family?: boolean;
}

/** The source of truth: append-only events, and the state that they fold to. */
export class Journal {
  readonly blobs: Blobs;
  readonly reserve: DiskReserve;
  readonly #db: Database;
  readonly #broken = new AbortController();
  readonly #parse = (row: EventRow): JournalEvent => parseEvent(row, this.#db.name);
  readonly #insert: Statement<[number, number, string, string | null, string | null, string]>;
  readonly #pages: Record<"task" | "root", Record<"ASC" | "DESC", PageQuery>>;
  readonly #listeners = new EventEmitter<{ event: [JournalEvent] }>().setMaxListeners(0);
  readonly #waiters = new Waiters();
  readonly #transaction: <Result>(work: () => Result) => Result;
  readonly #now: () => number;
  #state: State;
  #recent: JournalEvent[] = [];
  #snapshotSeq: number;
  #syncLevel = "FULL";

  constructor(file: string, now: () => number = Date.now) {
    this.#now = now;
    this.reserve = new DiskReserve(file);
    const db = (this.#db = this.reserve.retryIfFull(() => openDatabase(file)));
    // SQLite plans a query anew for each value of a bare parameter. The `+` stops that.
    const page = (column: string, order: string): PageQuery =>
      db.prepare(
        `SELECT seq, at, data FROM events WHERE ${column} = +? AND seq > +? AND seq < +? ORDER BY seq ${order} LIMIT +?`,
      );
    const pages = (column: string): Record<"ASC" | "DESC", PageQuery> => ({
      ASC: page(column, "ASC"),
      DESC: page(column, "DESC"),
    });
    this.#pages = { task: pages("task"), root: pages("root") };
    this.#insert = db.prepare(
      "INSERT INTO events (seq, at, type, task, root, data) VALUES (?, ?, ?, ?, ?, ?)",
    );
    this.blobs = new Blobs(db);
    this.#transaction = db.transaction((work: () => unknown) => work()) as <Result>(
      work: () => Result,
    ) => Result;

    const { state, snapshotSeq } = storedState(db);
    this.#state = state;
    this.#snapshotSeq = snapshotSeq;
  }

  /** Each event changes its large tables in place. To keep them as they are now, use `copyOf`. */
  get state(): State {
    return this.#state;
  }

  /** Aborted with the Failure once a write has failed. The engine must then stop. */
  get broken(): AbortSignal {
    return this.#broken.signal;
  }

  /** The events are written when this returns: all of them or none. */
  append(...fresh: NewEvent[]): void {
    // First, since reading the clock can itself append an event about a time jump.
    const at = this.#now();
    if (fresh.length === 0) return;
    this.#setSyncLevel(fresh);
    const { state, events } = this.#write((undo) => {
      const events: JournalEvent[] = [];
      let state = this.#state;
      this.blobs.write();
      for (const event of fresh) {
        const seq = state.seq + 1;
        // Validated, so that every stored event can be read back. The state holds this copy, as after a restart.
        const valid = NewEvent.parse(event);
        const data = JSON.stringify(valid);
        const numbered = { seq, at, ...valid };
        const task = "task" in event ? event.task : null;
        state = reduceInPlace(state, numbered, undo);
        this.#insert.run(seq, at, event.type, task, state.tasks[task ?? ""]?.parent ?? task, data);
        events.push(numbered);
      }
      return { state, events };
    });
    this.blobs.committed();
    this.#state = state;
    for (const event of events) this.#recent.push(event);
    if (this.#recent.length > 2 * RECENT_EVENTS) this.#recent = this.#recent.slice(-RECENT_EVENTS);
    const { least, perTask } = EVENTS_PER_SNAPSHOT;
    if (state.seq - this.#snapshotSeq >= Math.max(least, perTask * state.counts.tasks)) this.#snapshot();
    for (const event of events) this.#waiters.wake("task" in event ? this.#rootOf(event.task) : null);
    for (const event of events) this.#listeners.emit("event", event);
  }

  /** Returns the function that ends the subscription. A listener must not append. */
  onEvent(listener: (event: JournalEvent) => void): () => void {
    this.#listeners.on("event", listener);
    return () => this.#listeners.off("event", listener);
  }

  /** Resolves once `holds` is true, looking again after every event. Given a task, it skips those of other root tasks. */
  async until(holds: () => boolean, signal: AbortSignal, task?: string): Promise<void> {
    while (!holds()) await this.#waiters.next(signal, task && this.#rootOf(task));
  }

  /** A task's events in order: the first ones after `after` when that is given, or else the last ones. */
  eventsOf(
    task: string,
    { after, before = Number.MAX_SAFE_INTEGER, limit = -1, family }: Page,
  ): JournalEvent[] {
    const oldest = this.#recent[0]?.seq ?? Infinity;
    if (after !== undefined && after + 1 >= oldest && limit < 0 && !family)
      return this.#recent
        .slice(after + 1 - oldest)
        .filter((event) => "task" in event && event.task === task && event.seq < before);
    const pages = this.#pages[family ? "root" : "task"];
    if (after !== undefined) return pages.ASC.all(task, after, before, limit).map(this.#parse);
    return pages.DESC.all(task, 0, before, limit).map(this.#parse).reverse();
  }

  /** Without those of a message that was taken back. */
  eventsOfType<Type extends NewEvent["type"]>(task: string, type: Type): EventOf<Type>[] {
    const select = this.#db.prepare<[string, string], EventRow>(
      "SELECT seq, at, data FROM events WHERE task = ? AND type = ? ORDER BY seq",
    );
    const { takenBack = [] } = this.state.tasks[task] ?? {};
    const rows = select.all(task, type).filter(({ seq }) => !takenBack.includes(seq));
    return rows.map(this.#parse) as EventOf<Type>[];
  }

  /** The tasks that have events after `seq`, in the order of the first such event. */
  tasksChangedSince(seq: number): string[] {
    const select = this.#db.prepare<[number], string>(
      "SELECT task FROM events NOT INDEXED WHERE seq > ? AND task IS NOT NULL GROUP BY task ORDER BY min(seq)",
    );
    return select.pluck().all(seq);
  }

  /** The event that answered or withdrew an approval. */
  closingOf(approvalAlias: string): JournalEvent | undefined {
    const closing = this.#db.prepare<[string], EventRow>(
      "SELECT seq, at, data FROM events WHERE type IN ('approval.answered', 'approval.withdrawn') AND data ->> 'alias' = ? ORDER BY seq DESC LIMIT 1",
    );
    return closing.all(approvalAlias).map(this.#parse)[0];
  }

  close(): void {
    this.#snapshot();
    this.#db.close();
  }

  #rootOf(task: string): string {
    return this.#state.tasks[task]?.parent ?? task;
  }

  #setSyncLevel(events: NewEvent[]): void {
    const level = events.every(({ type }) => SYNCED_LATER.has(type)) ? "NORMAL" : "FULL";
    if (level !== this.#syncLevel) this.#db.exec(`PRAGMA synchronous = ${level}`);
    this.#syncLevel = level;
  }

  /** One transaction. On a full disk, `work` runs a second time. */
  #write<Result>(work: (undo: (() => void)[]) => Result): Result {
    this.broken.throwIfAborted();
    const attempt = (): Result => {
      const undo: (() => void)[] = [];
      try {
        return this.#transaction(() => work(undo));
      } catch (error) {
        for (const takeBack of undo.reverse()) takeBack();
        throw error;
      }
    };
    try {
      return this.reserve.retryIfFull(attempt);
    } catch (error) {
      if (error instanceof Sqlite.SqliteError) this.#broken.abort(toStorageFailure(error, this.#db.name));
      this.broken.throwIfAborted();
      throw error;
    }
  }

  #snapshot(): void {
    this.#snapshotSeq = this.#state.seq;
    try {
      this.#db
        .prepare("REPLACE INTO snapshots (fold, state) VALUES (?, ?)")
        .run(FOLD_VERSION, JSON.stringify(this.#state));
    } catch (error) {
      // A snapshot only speeds up start-up: the events are on disk.
      console.error("Could not store a snapshot:", error);
    }
  }
}

/** A task's events, without those that a rewind undid. */
export function withoutRewound(events: JournalEvent[]): JournalEvent[] {
  let limit = Infinity;
  const kept = events.toReversed().filter((event) => {
    if (event.seq > limit) return false;
    if (event.type === "task.rewound") limit = event.to;
    return true;
  });
  return kept.reverse();
}

function openDatabase(file: string): Database {
  const db = new Sqlite(file);
  try {
    migrate(db);
    db.pragma("journal_mode = WAL");
    // An intent must survive a power cut, not just a crash.
    db.pragma("synchronous = FULL");
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}

/** Disk space that is set aside, so that on a full disk the journal can still record how the steps in flight ended. */
class DiskReserve {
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
    if (blocks > 0 && bavail * bsize < MIN_FREE_BYTES + (this.#isHeld ? 0 : RESERVE_BYTES)) return false;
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
  retryIfFull<Result>(write: () => Result): Result {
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
