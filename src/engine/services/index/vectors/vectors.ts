import { setImmediate as breathe } from "node:timers/promises";
import type { IndexStatus } from "../../../../protocol/commands/search.ts";
import { decodeText } from "../../../base/encoding.ts";
import { textOf } from "../chunks.ts";
import { type Content, type Database, isCorruption, isDamage } from "../database.ts";
import { contentsOf } from "../files/source.ts";
import type { ChunkScores } from "../rank/evidence.ts";
import type { IndexedFile, Tree } from "../tree.ts";
import type { ModelChoice } from "./choice.ts";
import { causeOf, type Embedder, normalised } from "./embedder.ts";
import { loadModel, needsDownload } from "./load.ts";
import { VectorTable } from "./vector-table.ts";

const BATCH_CHUNKS = 128;
/** A search waits for this many files' vectors, as it does after an edit. */
const FEW_FILES = 20;
/** With fewer of the files embedded, vectors would favour those that happen to be. */
const LEAST_SHARE = 0.95;
/** How long a search waits for a slow endpoint. */
const PATIENCE_MS = 2000;
const RETRY_MS = 5 * 60_000;

/** One model's vectors for an index. They fill in the background, and a failure only costs this signal. */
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

  /** Null while the tree has too few vectors to go by. Throws only if the database is damaged. */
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
    // Until the model is loaded, a lesser error may come from its files or from the extension.
    if (this.#model ? isDamage(error) : isCorruption(error)) throw error;
  }

  status(tree: Tree | undefined): IndexStatus["vectors"] {
    const total = tree?.files.size ?? 0;
    const done = tree && this.#model ? total - this.#missing(tree).length : 0;
    const common = { model: this.choice.name, reason: null, done, total };
    if (!this.#failure)
      return { ...common, state: !this.#model ? "loading" : done < total ? "filling" : "ready" };
    const reason = `${this.choice.name} cannot be used (${causeOf(this.#failure.error)}). Set index.embeddings to another model or a folder, or to null.`;
    return { ...common, state: "failed", reason };
  }

  async #nearest(tree: Tree, filled: Promise<void>, texts: string[]): Promise<ChunkScores | null> {
    if (!needsDownload(this.choice)) await this.#loading;
    if (this.#model && this.#missing(tree).length <= FEW_FILES) await filled;
    if (!this.#model || this.#failure || this.#missing(tree).length > (1 - LEAST_SHARE) * tree.files.size)
      return null;
    const [head, whole] = (await this.#model.embedder.embed(texts)).map(normalised);
    if (!head || !whole) return null;
    const joined = head.map((value, at) => value + (whole[at] ?? 0));
    return this.#model.table.nearest(tree, joined);
  }

  /** One search waits for a slow endpoint. The next ones do not, until it has answered that one. */
  #unlessLate<Answer>(attempt: Promise<Answer>): Promise<Answer | null> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        this.#isOverdue = true;
        resolve(null);
      }, PATIENCE_MS);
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
      await breathe();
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
