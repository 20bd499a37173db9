import { Failure } from "../../../protocol/failure.ts";
import { analyseAll } from "./analyse-all.ts";
import type { Analysed, Content, Database } from "./database.ts";
import type { Listed } from "./files/source.ts";
import { grammarOf } from "./syntax/grammar-of.ts";
import { manifestOf } from "./syntax/manifests.ts";
import { type IndexedFile, Tree } from "./tree.ts";

const MAX_FILES = 200_000;
/** So many take a few tenths of a second. */
export const FEW_FILES = 100;
/** In characters of terms. A write costs less for each file the more it holds. */
const BATCH_SIZE = 1_000_000;

/** The same bytes give other facts in another language. */
function keyOf({ path, hash }: Listed): string {
  return `${hash} ${grammarOf(path) ?? manifestOf(path) ?? "text"}`;
}

/** Turns lists of files into trees, and reads only the contents that no tree has had before. */
export class Indexer {
  readonly database: Database;
  /** How many files the running calls of `treeOf` set out to read, and have yet to. */
  reading = 0;
  remaining = 0;
  readonly #contents = new Map<string, Content>();
  #bulk: Promise<void> = Promise.resolve();

  constructor(database: Database) {
    this.database = database;
  }

  missing(files: Listed[]): Listed[] {
    return files.filter((file) => !this.#content(file));
  }

  async treeOf(files: Listed[], earlier?: Tree): Promise<Tree> {
    if (files.length > MAX_FILES)
      throw new Failure(
        "failed",
        `This repository has ${files.length} files to index, and the limit is ${MAX_FILES}. Use grep, or a sparse checkout.`,
      );
    const unchanged = (file: Listed): IndexedFile | undefined => {
      const before = earlier?.files.get(file.path);
      return before?.hash === file.hash && before.folder === file.folder && before.onDisk === file.onDisk
        ? before
        : undefined;
    };
    await this.#read(this.missing(files.filter((file) => !unchanged(file))));
    const indexed: IndexedFile[] = [];
    for (const file of files) {
      const before = unchanged(file);
      const content = before?.content ?? this.#content(file);
      if (content) indexed.push(before ?? { ...file, content });
    }
    return new Tree(this.database, indexed, earlier);
  }

  /** Deletes the contents that neither this indexer has met, nor any other for so long. */
  prune(unusedMs: number): void {
    this.database.prune(
      [...this.#contents.values()].map(({ id }) => id),
      unusedMs,
    );
  }

  #content(file: Listed): Content | undefined {
    const key = keyOf(file);
    const content = this.#contents.get(key) ?? this.database.content(key);
    if (content) this.#contents.set(key, content);
    return content;
  }

  /** One reading at a time has threads, and the next finds most of its files done. A few files never queue. */
  async #read(files: Listed[]): Promise<void> {
    if (files.length <= FEW_FILES) return this.#readNow(files);
    const reading = this.#bulk.then(() => this.#readNow(this.missing(files)));
    this.#bulk = reading.catch(() => undefined);
    await reading;
  }

  async #readNow(files: Listed[]): Promise<void> {
    const distinct = [...new Map(files.map((file) => [keyOf(file), file])).values()];
    let [left, batch, size] = [distinct.length, new Map<string, Analysed>(), 0];
    this.reading += left;
    this.remaining += left;
    try {
      await analyseAll(distinct, (file, analysed) => {
        batch.set(keyOf(file), analysed);
        for (const { length } of analysed.terms) size += length;
        left--;
        this.remaining--;
        if (size < BATCH_SIZE) return;
        this.database.add(batch);
        [batch, size] = [new Map<string, Analysed>(), 0];
      });
      if (batch.size > 0) this.database.add(batch);
    } finally {
      this.reading -= distinct.length;
      this.remaining -= left;
    }
  }
}
