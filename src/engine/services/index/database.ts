import { mkdirSync, rmSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { getOrCompute } from "../../base/maps.ts";
import { isDamage } from "../errors.ts";
import { type Chunk, chunkId } from "./chunks.ts";
import type { Definition, Import, Reference } from "./syntax/facts.ts";

/** Change this with anything that alters what is stored for a file. An index in another format is rebuilt. */
const FORMAT = 4;

const SCHEMA = `
  CREATE TABLE contents (
    id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, seen INTEGER NOT NULL,
    lengths TEXT NOT NULL, imports TEXT NOT NULL, traits TEXT NOT NULL);
  CREATE TABLE outlines (content INTEGER PRIMARY KEY, chunks TEXT NOT NULL, definitions TEXT NOT NULL);
  CREATE TABLE uses (content INTEGER PRIMARY KEY, refs TEXT NOT NULL);
  CREATE VIRTUAL TABLE names USING fts5(
    defined, used, content='', contentless_delete=1, detail=column, tokenize="ascii tokenchars '_$#'");
  CREATE VIRTUAL TABLE keywords USING fts5(terms, content='', contentless_delete=1, tokenize=ascii);
  CREATE VIRTUAL TABLE occurrences USING fts5vocab(keywords, instance);
  PRAGMA user_version = ${FORMAT};`;

/** The in-memory part of a stored file content. A skipped one has no chunks. */
export interface Content {
  id: number;
  /** How many terms it has, and how many each chunk has. */
  length: number;
  lengths: number[];
  imports: Import[];
  traits: Traits;
}

export interface Traits {
  /** Whether a comment at its top says so. */
  isGenerated: boolean;
  /** Whether a copyright or a licence is named near its top. */
  hasNotice: boolean;
  /** How many lines start a condition or a loop. */
  branches: number;
}

export interface Outline {
  chunks: Chunk[];
  definitions: Definition[];
}

/** A content's rows as text, which passes cheaply between threads. */
export type Analysis = Record<"lengths" | "imports" | "chunks" | "definitions" | "references", string> & {
  traits: string;
  defined: string;
  used: string;
  /** The terms of each chunk. */
  terms: string[];
};

/** Stores each file content's analysis under its hash. A `Tree` maps paths to contents. */
export class Database {
  readonly sql: Sqlite.Database;
  readonly #statements = new Map<string, Sqlite.Statement>();

  constructor(file: string) {
    mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    this.sql = new Sqlite(file);
    try {
      this.sql.pragma("journal_mode = WAL");
      this.sql.pragma("synchronous = NORMAL");
      const format = this.sql.pragma("user_version", { simple: true });
      if (format === 0) this.sql.exec(`BEGIN; ${SCHEMA} COMMIT;`);
      else if (format !== FORMAT) throw new Sqlite.SqliteError("It has another format", "SQLITE_NOTADB");
    } catch (error) {
      this.sql.close();
      throw error;
    }
  }

  statement<Row>(text: string): Sqlite.Statement<unknown[], Row> {
    const statement = getOrCompute(this.#statements, text, () => this.sql.prepare(text));
    return statement as Sqlite.Statement<unknown[], Row>;
  }

  /** Runs a query that returns one JSON value. */
  json<Value>(query: string, parameters: unknown[], fallback: Value): Value {
    const text = this.statement<string>(query).pluck().get(parameters);
    return text === undefined ? fallback : (JSON.parse(text) as Value);
  }

  content(key: string): Content | undefined {
    const query = `SELECT printf('{"id":%d,"lengths":%s,"imports":%s,"traits":%s}', id, lengths, imports, traits)
      FROM contents WHERE key = ?`;
    const stored = this.json<Omit<Content, "length"> | undefined>(query, [key], undefined);
    return stored && { ...stored, length: stored.lengths.reduce((sum, length) => sum + length, 0) };
  }

  outline(content: number): Outline {
    const query = `SELECT '{"chunks":' || chunks || ',"definitions":' || definitions || '}' FROM outlines WHERE content = ?`;
    return this.json<Outline>(query, [content], { chunks: [], definitions: [] });
  }

  references(content: number): Reference[] {
    return this.json<Reference[]>("SELECT refs FROM uses WHERE content = ?", [content], []);
  }

  /** The contents that define or use a name, in any mix of cases. */
  withName(role: "defined" | "used", name: string, asPrefix = false): number[] {
    if (!/^[\p{L}\p{N}_$#]+$/u.test(name)) return [];
    const query = "SELECT json_group_array(rowid) FROM names WHERE names MATCH ?";
    return this.json<number[]>(query, [`${role}:"${name}"${asPrefix ? "*" : ""}`], []);
  }

  /** The chunk id of each occurrence of the term, in order. */
  occurrences(term: string): number[] {
    return this.json<number[]>("SELECT json_group_array(doc) FROM occurrences WHERE term = ?", [term], []);
  }

  /** The chunks that hold these terms in a row. */
  phrase(terms: string[]): number[] {
    const query = "SELECT json_group_array(rowid) FROM keywords WHERE keywords MATCH ?";
    return this.json<number[]>(query, [`"${terms.join(" ")}"`], []);
  }

  /** Stores analyses by their content key. */
  add(batch: Map<string, Analysis>): void {
    const contents = this.statement("INSERT OR IGNORE INTO contents VALUES (NULL, ?, ?, ?, ?, ?)");
    const outlines = this.statement("INSERT INTO outlines VALUES (?, ?, ?)");
    const uses = this.statement("INSERT INTO uses VALUES (?, ?)");
    const names = this.statement("INSERT INTO names (rowid, defined, used) VALUES (?, ?, ?)");
    const keywords = this.statement("INSERT INTO keywords (rowid, terms) VALUES (?, ?)");
    this.sql.transaction(() => {
      const added: [number, Analysis][] = [];
      for (const [key, one] of batch) {
        const row = [key, Date.now(), one.lengths, one.imports, one.traits];
        const { changes, lastInsertRowid: id } = contents.run(row);
        if (changes === 0 || one.terms.length === 0) continue;
        outlines.run(id, one.chunks, one.definitions);
        uses.run(id, one.references);
        added.push([Number(id), one]);
      }
      // Last, so that no other statement makes FTS5 write out a small segment.
      for (const [id, { defined, used }] of added) if (defined || used) names.run(BigInt(id), defined, used);
      for (const [id, { terms }] of added)
        terms.forEach((ofChunk, position) => keywords.run(BigInt(chunkId(id, position)), ofChunk));
    })();
  }

  /** Marks these contents as in use, and deletes those that have been unused for `maxAgeMs`. */
  prune(inUse: number[], maxAgeMs: number): void {
    this.sql.transaction(() => {
      const now = Date.now();
      const mark = "UPDATE contents SET seen = ? WHERE id IN (SELECT value FROM json_each(?))";
      this.statement(mark).run(now, JSON.stringify(inUse));
      const old = this.statement<{ id: number; lengths: string }>(
        "DELETE FROM contents WHERE seen < ? RETURNING id, lengths",
      ).all(now - maxAgeMs);
      for (const { id, lengths } of old) {
        for (const table of ["outlines", "uses", "names"])
          this.statement(`DELETE FROM ${table} WHERE rowid = ?`).run(BigInt(id));
        for (const position of (JSON.parse(lengths) as number[]).keys())
          this.statement("DELETE FROM keywords WHERE rowid = ?").run(BigInt(chunkId(id, position)));
      }
    })();
  }
}

/** Corruption, a row that is not JSON, or a missing table. */
export function needsRebuild(error: unknown): boolean {
  const isRefused = error instanceof Sqlite.SqliteError && error.code.startsWith("SQLITE_ERROR");
  return isDamage(error) || isRefused || error instanceof SyntaxError;
}

export function removeDatabase(file: string): void {
  for (const suffix of ["", "-wal", "-shm"]) rmSync(file + suffix, { force: true });
}
