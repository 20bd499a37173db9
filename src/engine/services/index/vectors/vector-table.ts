import { load } from "sqlite-vec";
import { MAX_CHUNKS } from "../chunks.ts";
import type { Content, Database } from "../database.ts";
import type { ChunkScores } from "../rank/evidence.ts";
import type { Tree } from "../tree.ts";

const NEIGHBOURS = 1000;

/** Cosine distance ignores length, so each vector may use the whole range of a byte. */
function asBytes(vector: Float32Array): Buffer | null {
  let largest = 0;
  for (const value of vector) largest = Math.max(largest, Math.abs(value));
  const bytes = new Int8Array(vector.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = Math.round((127 * (vector[at] ?? 0)) / largest);
  return largest > 0 ? Buffer.from(bytes.buffer) : null;
}

/** The vectors of one model, by chunk id, in sqlite-vec. Those of any other model are dropped. */
export class VectorTable {
  readonly #database: Database;
  readonly #filled: Set<number>;

  constructor(database: Database, model: string, width: number) {
    this.#database = database;
    const { sql } = database;
    load(sql);
    sql.exec("CREATE TABLE IF NOT EXISTS embedder (id TEXT)");
    const id = `${model} ${width}`;
    if (sql.prepare("SELECT id FROM embedder").pluck().get() !== id) {
      sql.transaction(() => {
        sql.exec(`
          DROP TABLE IF EXISTS vectors; DROP TABLE IF EXISTS embedded; DELETE FROM embedder;
          CREATE VIRTUAL TABLE vectors USING vec0(vector int8[${width}] distance_metric=cosine, chunk_size=256);
          CREATE TABLE embedded (content INTEGER PRIMARY KEY, chunks INTEGER NOT NULL)`);
        sql.prepare("INSERT INTO embedder VALUES (?)").run(id);
      })();
    }
    this.#dropOrphans();
    this.#filled = new Set(database.json<number[]>("SELECT json_group_array(content) FROM embedded", [], []));
  }

  has({ id }: Content): boolean {
    return this.#filled.has(id);
  }

  add(batch: [Content, Float32Array[]][]): void {
    const insert = this.#database.statement("INSERT INTO vectors (rowid, vector) VALUES (?, vec_int8(?))");
    const mark = this.#database.statement("INSERT OR IGNORE INTO embedded VALUES (?, ?)");
    this.#database.sql.transaction(() => {
      for (const [{ id }, vectors] of batch) {
        if (mark.run(id, vectors.length).changes === 0) continue;
        vectors
          .map(asBytes)
          .forEach((bytes, place) => bytes && insert.run(BigInt(id * MAX_CHUNKS + place), bytes));
      }
    })();
    for (const [{ id }] of batch) this.#filled.add(id);
  }

  /** The tree's chunks that are nearest, from 1 for the first down to 0 for the last. */
  nearest(tree: Tree, vector: Float32Array): ChunkScores {
    const bytes = asBytes(vector);
    if (!bytes) return new Map();
    const chunks = [...tree.files.values()].flatMap(({ content }) =>
      content.lengths.map((_, place) => content.id * MAX_CHUNKS + place),
    );
    const rows = this.#database
      .statement<{ rowid: number; distance: number }>(
        `SELECT rowid, distance FROM vectors
         WHERE vector MATCH vec_int8(?) AND k = ${NEIGHBOURS} AND rowid IN (SELECT value FROM json_each(?))`,
      )
      .all(bytes, JSON.stringify(chunks));
    const [near, far] = [rows[0]?.distance ?? 0, rows.length < NEIGHBOURS ? 1 : (rows.at(-1)?.distance ?? 1)];
    const within = rows.filter(({ distance }) => distance < far);
    return new Map(within.map(({ rowid, distance }) => [rowid, (far - distance) / (far - near)]));
  }

  /** Those of contents that have been pruned. */
  #dropOrphans(): void {
    const database = this.#database;
    const query =
      "DELETE FROM embedded WHERE content NOT IN (SELECT id FROM contents) RETURNING content, chunks";
    database.sql.transaction(() => {
      for (const { content, chunks } of database.statement<{ content: number; chunks: number }>(query).all())
        for (let place = 0; place < chunks; place++)
          database.statement("DELETE FROM vectors WHERE rowid = ?").run(BigInt(content * MAX_CHUNKS + place));
    })();
  }
}
