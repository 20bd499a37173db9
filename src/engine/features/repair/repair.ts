import { existsSync, linkSync, renameSync, rmSync, statSync } from "node:fs";
import path from "node:path";
import Sqlite, { type Database } from "better-sqlite3";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { plural } from "../../../protocol/text.ts";
import { isDamage, toStorageFailure } from "../../services/errors.ts";
import { type EventRow, formatOf, lockStateFolder, readEvent } from "../../services/journal/database.ts";
import { pauseUnfinishedTasks, salvageJournal } from "./salvage-journal.ts";

export interface Repair {
  file: string;
  keptAs: string;
  outcome: string;
}

/** What a repair needs of the warehouse, which is another feature. */
export interface WarehouseFormat<Table extends string, Row> {
  tables: readonly Table[];
  create: (file: string) => { put(table: Table, rows: Row[]): void; close(): void };
}

/** Writes a new database from a damaged one, and describes the outcome. */
type Rebuild = (from: string, to: string) => string;

/** Replaces each damaged database with what can be read of it. The damaged file is kept, under a new name. */
export function repairStore<Table extends string, Row>(
  stateFolder: string,
  warehouse: WarehouseFormat<Table, Row>,
): Repair[] {
  const rebuilders: Record<string, Rebuild> = {
    "journal.db": rebuildJournal,
    "warehouse.db": (from, to) => rebuildWarehouse(from, to, warehouse),
    "memory.db": (_from, to) => {
      new Sqlite(to).close();
      return "Nothing is lost: it is rebuilt from the journal.";
    },
  };
  const lock = lockStateFolder(stateFolder);
  if (!lock) throw new Failure("An engine is running. Close every cockpit, then try again.");
  try {
    return Object.entries(rebuilders).flatMap(([name, rebuild]) => {
      const file = path.join(stateFolder, name);
      return existsSync(file) && isDamaged(file) ? replace(file, rebuild) : [];
    });
  } catch (error) {
    throw toStorageFailure(error, stateFolder);
  } finally {
    lock.close();
  }
}

/** Atomic: if this is interrupted, `file` is either the damaged database or the whole new one. */
function replace(file: string, rebuild: Rebuild): Repair {
  const draft = `${file}.repairing`;
  const keptAs = `${file}.damaged-${new Date().toISOString().replace(/\D/g, "")}`;
  for (const suffix of ["", "-journal", "-wal", "-shm"]) rmSync(draft + suffix, { force: true });
  const outcome = rebuild(file, draft);
  linkSync(file, keptAs);
  if (existsSync(`${file}-wal`)) renameSync(`${file}-wal`, `${keptAs}-wal`);
  rmSync(`${file}-shm`, { force: true });
  renameSync(draft, file);
  return { file, keptAs, outcome };
}

function isDamaged(file: string): boolean {
  const db = new Sqlite(file, { readonly: true });
  try {
    const isJournal = path.basename(file) === "journal.db";
    const hasEvents = isJournal && formatOf(db) > 0;
    // SQLite's check passes a last page that is cut short.
    if (statSync(file).size % Number(db.pragma("page_size", { simple: true })) !== 0) return true;
    return db.pragma("integrity_check(1)", { simple: true }) !== "ok" || (hasEvents && hasUnreadableRow(db));
  } catch (error) {
    if (isDamage(error)) return true;
    throw error;
  } finally {
    db.close();
  }
}

/** SQLite keeps no checksums, so damage inside a row passes its own check. */
function hasUnreadableRow(db: Database): boolean {
  for (const row of db.prepare<[], EventRow>("SELECT seq, at, data FROM events").iterate())
    if (!readEvent(row, db.name)) return true;
  return db.prepare("SELECT 1 FROM blobs WHERE NOT json_valid(data)").get() !== undefined;
}

function rebuildJournal(from: string, to: string): string {
  const { events, lostEvents, lostBodies, hasEveryEvent } = salvageJournal(from, to);
  const paused = hasEveryEvent && lostBodies === 0 ? [] : pauseUnfinishedTasks(to);
  return [
    hasEveryEvent
      ? `All ${plural(events, "event")} could be read.`
      : `${plural(events, "event")} could be read, and ${lostEvents > 0 ? `at least ${lostEvents} could not` : "later ones may be missing"}.`,
    lostBodies > 0 && `Missing messages and outputs (${lostBodies}) read as [pruned].`,
    paused.length > 0 && `Look at ${paused.join(", ")} before you resume.`,
    "Branches, checkpoints and workspaces are untouched.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** Each table is read from both ends, as far as its damage. */
function rebuildWarehouse<Table extends string, Row>(
  from: string,
  to: string,
  { tables, create }: WarehouseFormat<Table, Row>,
): string {
  const [damaged, fresh] = [new Sqlite(from, { readonly: true }), create(to)];
  const copy = (table: Table, order: string): boolean => {
    const rows: Row[] = [];
    try {
      const select = damaged.prepare<[], Row>(`SELECT * FROM stored_${table} ORDER BY rowid ${order}`);
      for (const row of select.iterate()) rows.push(row);
      return true;
    } catch (error) {
      // An earlier format has fewer tables.
      if (messageOf(error).startsWith("no such table")) return true;
      if (!isDamage(error)) throw error;
      return false;
    } finally {
      fresh.put(table, rows);
    }
  };
  try {
    const incomplete = tables.filter((table) => !copy(table, "ASC") && !copy(table, "DESC"));
    return incomplete.length === 0
      ? "Every row could be read."
      : `Rows may be missing from ${incomplete.join(", ")}. All but deployments, signals and ratings is rebuilt from the journal.`;
  } finally {
    damaged.close();
    fresh.close();
  }
}
