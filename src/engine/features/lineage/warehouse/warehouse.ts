import { randomUUID } from "node:crypto";
import Sqlite, { type Database, type Statement } from "better-sqlite3";
import { migrate, type Migration } from "../../../services/journal/database.ts";
import { toStorageFailure } from "../../../services/errors.ts";
import { batches, PAGE_BYTES } from "./reader.ts";
import { columnsOf, MASKED_COLUMNS, type Row, type Table, TABLE_NAMES, tableDefinition } from "./tables.ts";

export type Value = string | number | null;

const TYPES = { text: "TEXT", int: "INTEGER", real: "REAL", time: "TEXT" };

const LATER_TABLES: Table[] = ["unattributed", "eval_runs", "eval_results"];

const MIGRATIONS: Migration[] = [
  (db) => {
    db.exec("CREATE TABLE marks (name TEXT PRIMARY KEY, value ANY NOT NULL) STRICT");
    db.prepare("INSERT INTO marks VALUES ('source', ?)").run(randomUUID());
    for (const table of TABLE_NAMES) if (!LATER_TABLES.includes(table)) db.exec(storedTable(table));
  },
  (db) =>
    db.exec(`
      ${storedTable("unattributed")}
      DROP INDEX fingerprints_by_fingerprint;
      CREATE INDEX fingerprints_by_fingerprint ON stored_fingerprints (fingerprint, path);
    `),
  (db) => db.exec(storedTable("eval_runs") + storedTable("eval_results")),
];

function storedTable(table: Table): string {
  return `
    ${tableDefinition(table, `stored_${table}`, TYPES, "revision INTEGER NOT NULL")}
    CREATE INDEX ${table}_by_revision ON stored_${table} (revision);
    CREATE VIEW ${table} AS SELECT ${quoted(columnsOf(table))} FROM stored_${table};`;
}

export function quoted(columns: string[], prefix = ""): string {
  return columns.map((column) => `${prefix}"${column}"`).join(", ");
}

/** The person's own warehouse. Every row carries a rising revision, by which a sync finds what is new. */
export class Warehouse {
  private readonly db: Database;
  private readonly upserts = new Map<Table, Statement<Value[]>>();
  private revision: number;

  /** Rows go on to a team and to collectors, so `mask` takes secrets out before they are stored. */
  constructor(
    readonly file: string,
    private readonly mask = (text: string) => text,
  ) {
    try {
      this.db = new Sqlite(file);
      migrate(this.db, MIGRATIONS);
      this.db.pragma("journal_mode = WAL");
    } catch (error) {
      throw toStorageFailure(error, file);
    }
    // Starting from the clock keeps revisions rising when the file is restored from a backup.
    this.revision = Math.max(Number(this.mark("revision") ?? 0), Date.now() * 1000);
  }

  all<Result>(sql: string, ...params: Value[]): Result[] {
    return this.db.prepare<Value[], Result>(sql).all(...params);
  }

  where<Name extends Table>(table: Name, condition: string, ...params: Value[]): Row<Name>[] {
    return this.all(`SELECT * FROM ${table} WHERE ${condition}`, ...params);
  }

  get<Name extends Table>(table: Name, id: string): Row<Name> | undefined {
    return this.where(table, "id = ?", id)[0];
  }

  /** Adds or replaces rows. One that is unchanged keeps its revision. */
  put<Name extends Table>(table: Name, rows: Row<Name>[]): void {
    if (rows.length === 0) return;
    const upsert = this.upsert(table);
    const columns = columnsOf(table);
    this.atomically(() => {
      for (const row of rows as Record<string, Value>[])
        upsert.run(...columns.map((column) => this.stored(column, row[column] ?? null)), ++this.revision);
      this.setMark("revision", this.revision);
    });
  }

  remove(table: Table, condition: string, ...params: Value[]): number {
    return this.db.prepare(`DELETE FROM stored_${table} WHERE ${condition}`).run(...params).changes;
  }

  /** The oldest first: up to `limit` rows, and fewer where they are large. */
  changedSince<Name extends Table>(
    table: Name,
    revision: number,
    limit: number,
  ): (Row<Name> & { revision: number })[] {
    const select = this.db.prepare<Value[], Row<Name> & { revision: number }>(
      `SELECT * FROM stored_${table} WHERE revision > ? ORDER BY revision LIMIT ?`,
    );
    const sizeOf = (row: object): number => JSON.stringify(row).length;
    const [rows = []] = batches(select.iterate(revision, limit), sizeOf, PAGE_BYTES);
    return rows;
  }

  /** A cursor or other bookkeeping. */
  mark(name: string): Value | undefined {
    return this.all<{ value: Value }>("SELECT value FROM marks WHERE name = ?", name)[0]?.value;
  }

  setMark(name: string, value: string | number): void {
    this.db.prepare("REPLACE INTO marks VALUES (?, ?)").run(name, value);
  }

  atomically(work: () => void): void {
    this.db.transaction(work)();
  }

  close(): void {
    this.db.close();
  }

  private stored(column: string, value: Value): Value {
    return storable(typeof value === "string" && MASKED_COLUMNS.has(column) ? this.mask(value) : value);
  }

  private upsert(table: Table): Statement<Value[]> {
    const columns = columnsOf(table);
    const [old, fresh] = [quoted(columns), quoted(columns, "excluded.")];
    const upsert =
      this.upserts.get(table) ??
      this.db.prepare(`
        INSERT INTO stored_${table} (${old}, revision) VALUES (${"?, ".repeat(columns.length)}?)
        ON CONFLICT (id) DO UPDATE SET (${old}, revision) = (${fresh}, excluded.revision)
        WHERE (${old}) IS NOT (${fresh})`);
    this.upserts.set(table, upsert);
    return upsert;
  }
}

/** PostgreSQL refuses NUL and lone surrogates, and one such row would stop every later sync. */
export function storable(value: Value): Value {
  return typeof value === "string" ? value.toWellFormed().replaceAll("\0", "\ufffd") : value;
}
