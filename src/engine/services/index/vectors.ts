import { setImmediate } from "node:timers/promises";
import { load } from "sqlite-vec";
import { messageOf } from "../../../protocol/failure.ts";
import type { IndexStatus } from "../../../protocol/commands/search.ts";
import { decodeText } from "../../base/encoding.ts";
import { isDamage } from "../errors.ts";
import { chunkId, textOf } from "./chunks.ts";
import type { ModelChoice } from "./client.ts";
import { type Content, type Database, needsRebuild } from "./database.ts";
import { type Embedder, loadModel, needsDownload, normalised } from "./embeddings.ts";
import { contentsOf } from "./files.ts";
import type { ChunkScores } from "./rank/scores.ts";
import type { IndexedFile, Tree } from "./tree.ts";

const BATCH_CHUNKS = 128;
/** A search waits for the vectors of up to this many files, as after an edit. */
const FEW_FILES = 20;
/** Vectors are not used until this share of files has them, or ranking would favour those that do. */
const MIN_COVERAGE = 0.95;
/** How long a search waits for a slow endpoint. */
const ENDPOINT_WAIT_MS = 2000;
const RETRY_MS = 5 * 60_000;
const NEIGHBOURS = 1000;

/** One model's vectors for an index. They are computed in the background, and search works without them. */
export class Vectors {
  readonly choice: ModelChoice;
  readonly #database: Database;
  readonly #loading: Promise<void>;
  #model: { embedder: Embedder; table: VectorTable } | undefined;
  #failure: { error: unknown; at: number } | undefined;
  #filling: Promise<void>;
  #isOverdue = false;
  #isStopped = false;

  constructor(database: Database, choice: ModelChoice) {
    this.choice = choice;
    this.#database = database;
    this.#filling = this.#loading = this.#load().catch((error: unknown) => this.#fail(error));
  }

  get isWorthRetrying(): boolean {
    return this.#failure !== undefined && Date.now() - this.#failure.at > RETRY_MS;
  }

  get hasFailed(): boolean {
    return this.#failure !== undefined;
  }

  stop(): void {
    this.#isStopped = true;
  }

  /** Resolves when the tree's vectors are there, or have failed. */
  fill(tree: Tree): Promise<void> {
    return (this.#filling = this.#filling
      .then(() => this.#fill(tree))
      .catch((error: unknown) => this.#fail(error)));
  }

  /** Null while the tree has too few vectors. Throws only if the database is damaged. */
  async similar(tree: Tree, title: string, text: string): Promise<ChunkScores | null> {
    const filled = this.fill(tree);
    if (this.#isOverdue) return null;
    const attempt = this.#nearest(tree, filled, [title, text]).catch((error: unknown) => this.#fail(error));
    const scores = await (this.choice.from === "endpoint" ? this.#unlessLate(attempt) : attempt);
    this.checkDatabase();
    return scores ?? null;
  }

  /** Throws a failure that was the database's, and not the model's, so that the index is rebuilt. */
  checkDatabase(): void {
    const error = this.#failure?.error;
    // Until the model is loaded, errors other than corruption may come from its files or the SQLite extension.
    if (this.#model ? needsRebuild(error) : isDamage(error)) throw error;
  }

  status(tree: Tree | undefined): IndexStatus["vectors"] {
    const total = tree?.files.size ?? 0;
    const done = tree && this.#model ? total - this.#missing(tree).length : 0;
    const common = { model: this.choice.name, reason: null, done, total };
    if (!this.#failure)
      return { ...common, state: !this.#model ? "loading" : done < total ? "filling" : "ready" };
    const reason = `${this.choice.name} cannot be used (${messageOf(this.#failure.error)}). Set index.embeddings to another model or a folder, or to null.`;
    return { ...common, state: "failed", reason };
  }

  async #nearest(tree: Tree, filled: Promise<void>, texts: string[]): Promise<ChunkScores | null> {
    if (!needsDownload(this.choice)) await this.#loading;
    if (this.#model && this.#missing(tree).length <= FEW_FILES) await filled;
    if (!this.#model || this.#failure || this.#missing(tree).length > (1 - MIN_COVERAGE) * tree.files.size)
      return null;
    const [head, whole] = (await this.#model.embedder.embed(texts)).map(normalised);
    if (!head || !whole) return null;
    const joined = head.map((value, at) => value + (whole[at] ?? 0));
    return this.#model.table.nearest(tree, joined);
  }

  /** Times out on a slow endpoint. Later searches then skip it until that request has finished. */
  #unlessLate<Answer>(attempt: Promise<Answer>): Promise<Answer | null> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        this.#isOverdue = true;
        resolve(null);
      }, ENDPOINT_WAIT_MS);
      void attempt.then((answer) => {
        clearTimeout(timer);
        this.#isOverdue = false;
        resolve(answer);
      });
    });
  }

  async #load(): Promise<void> {
    const embedder = await loadModel(this.choice);
    const [sample] = await embedder.embed(["width"]);
    if (!this.#isStopped)
      this.#model = { embedder, table: new VectorTable(this.#database, embedder.id, sample?.length ?? 0) };
  }

  #fail(error: unknown): undefined {
    this.#failure ??= { error, at: Date.now() };
  }

  #missing(tree: Tree): IndexedFile[] {
    return [...tree.files.values()].filter(({ content }) => !this.#model?.table.has(content));
  }

  async #fill(tree: Tree): Promise<void> {
    if (!this.#model || this.#failure) return;
    const { embedder, table } = this.#model;
    let batch: [Content, string[]][] = [];
    const write = async (): Promise<void> => {
      const vectors = await embedder.embed(batch.flatMap(([, texts]) => texts));
      if (!this.#isStopped)
        table.add(batch.map(([content, texts]) => [content, vectors.splice(0, texts.length)]));
      batch = [];
      await setImmediate();
    };
    for await (const [{ path }, bytes] of contentsOf(this.#missing(tree))) {
      const file = tree.files.get(path);
      if (this.#isStopped) return;
      if (!file || !bytes) continue;
      const lines = decodeText(bytes).split("\n");
      const { chunks, definitions } = this.#database.outline(file.content.id);
      batch.push([file.content, chunks.map((chunk) => textOf(chunk, lines, definitions))]);
      if (batch.reduce((sum, [, texts]) => sum + texts.length, 0) >= BATCH_CHUNKS) await write();
    }
    if (batch.length > 0) await write();
  }
}

/** The vectors of one model, by chunk id, in sqlite-vec. Those of any other model are dropped. */
class VectorTable {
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
          .forEach((bytes, position) => bytes && insert.run(BigInt(chunkId(id, position)), bytes));
      }
    })();
    for (const [{ id }] of batch) this.#filled.add(id);
  }

  /** The tree's chunks that are nearest, from 1 for the first down to 0 for the last. */
  nearest(tree: Tree, vector: Float32Array): ChunkScores {
    const bytes = asBytes(vector);
    if (!bytes) return new Map();
    const chunks = [...tree.files.values()].flatMap(({ content }) =>
      content.lengths.map((_, position) => chunkId(content.id, position)),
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

  /** Deletes the vectors of pruned contents. */
  #dropOrphans(): void {
    const database = this.#database;
    const query =
      "DELETE FROM embedded WHERE content NOT IN (SELECT id FROM contents) RETURNING content, chunks";
    database.sql.transaction(() => {
      for (const { content, chunks } of database.statement<{ content: number; chunks: number }>(query).all())
        for (let position = 0; position < chunks; position++)
          database.statement("DELETE FROM vectors WHERE rowid = ?").run(BigInt(chunkId(content, position)));
    })();
  }
}

/** Cosine distance ignores length, so each vector may use the whole range of a byte. */
function asBytes(vector: Float32Array): Buffer | null {
  let largest = 0;
  for (const value of vector) largest = Math.max(largest, Math.abs(value));
  const bytes = new Int8Array(vector.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = Math.round((127 * (vector[at] ?? 0)) / largest);
  return largest > 0 ? Buffer.from(bytes.buffer) : null;
}
