import { on } from "node:events";
import { availableParallelism } from "node:os";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { assetPath } from "../../../assets.ts";
import { Failure } from "../../../protocol/failure.ts";
import { Mutex } from "../../base/locks.ts";
import { analyzeFile } from "./analyze.ts";
import type { Analysis, Content, Database } from "./database.ts";
import { contentsOf, type ListedFile } from "./files.ts";
import { manifestOf } from "./modules.ts";
import { ATTRIBUTES } from "./roles.ts";
import { grammarOf } from "./syntax/facts.ts";
import { type IndexedFile, Tree } from "./tree.ts";
import type { Batch } from "./worker.ts";

const MAX_FILES = 200_000;
/** This many files take a few tenths of a second to index. */
export const FEW_FILES = 100;
/** In characters of terms. Larger writes cost less per file. */
const BATCH_SIZE = 1_000_000;
/** Starting a thread takes about as long as parsing this many files. */
const FILES_PER_THREAD = 400;
const MAX_THREADS = 4;
const BATCH_FILES = 32;
/** So that a thread has its next batch while the database is being written. */
const BATCHES_AHEAD = 6;

type Take = (file: ListedFile, analysis: Analysis) => void;

/** Builds trees from lists of files, and analyzes only the contents that the database lacks. */
export class Indexer {
  /** Progress of the running `treeOf` calls: files to read in all, and files left. */
  reading = 0;
  remaining = 0;
  private readonly contents = new Map<string, Content>();
  private readonly bulkLock = new Mutex();

  constructor(readonly database: Database) {}

  missing(files: ListedFile[]): ListedFile[] {
    return files.filter((file) => !this.content(file));
  }

  async treeOf(files: ListedFile[], earlier?: Tree): Promise<Tree> {
    if (files.length > MAX_FILES)
      throw new Failure(
        `This repository has ${files.length} files to index, and the limit is ${MAX_FILES}. Use grep, or a sparse checkout.`,
      );
    const unchanged = (file: ListedFile): IndexedFile | undefined => {
      const before = earlier?.files.get(file.path);
      return before?.hash === file.hash && before.folder === file.folder && before.onDisk === file.onDisk
        ? before
        : undefined;
    };
    await this.read(this.missing(files.filter((file) => !unchanged(file))));
    const indexed: IndexedFile[] = [];
    for (const file of files) {
      const before = unchanged(file);
      const content = before?.content ?? this.content(file);
      if (content) indexed.push(before ?? { ...file, content });
    }
    return new Tree(this.database, indexed, earlier);
  }

  /** Deletes the contents that this indexer has not seen, and that have been unused for `unusedMs`. */
  prune(unusedMs: number): void {
    const inUse = [...this.contents.values()].map(({ id }) => id);
    this.database.prune(inUse, unusedMs);
  }

  private content(file: ListedFile): Content | undefined {
    const key = keyOf(file);
    const content = this.contents.get(key) ?? this.database.content(key);
    if (content) this.contents.set(key, content);
    return content;
  }

  /** Large reads run one at a time, so the next finds most of its files done. Small ones never queue. */
  private async read(files: ListedFile[]): Promise<void> {
    if (files.length <= FEW_FILES) return this.readNow(files);
    return this.bulkLock.run(() => this.readNow(this.missing(files)));
  }

  private async readNow(files: ListedFile[]): Promise<void> {
    const distinct = [...new Map(files.map((file) => [keyOf(file), file])).values()];
    let [left, batch, size] = [distinct.length, new Map<string, Analysis>(), 0];
    this.reading += left;
    this.remaining += left;
    try {
      await analyzeFiles(distinct, (file, analysis) => {
        batch.set(keyOf(file), analysis);
        for (const { length } of analysis.terms) size += length;
        left--;
        this.remaining--;
        if (size < BATCH_SIZE) return;
        this.database.add(batch);
        [batch, size] = [new Map<string, Analysis>(), 0];
      });
      if (batch.size > 0) this.database.add(batch);
    } finally {
      this.reading -= distinct.length;
      this.remaining -= left;
    }
  }
}

/** The language is part of the key, since the same bytes parse differently in another. */
function keyOf({ path, hash }: ListedFile): string {
  return `${hash} ${grammarOf(path) ?? manifestOf(path) ?? (path.endsWith(ATTRIBUTES) ? ATTRIBUTES : "text")}`;
}

/** Calls `take` with each file's analysis. Large lists are shared among worker threads, which end with the call. */
async function analyzeFiles(files: ListedFile[], take: Take): Promise<void> {
  const threads = Math.min(MAX_THREADS, availableParallelism(), Math.floor(files.length / FILES_PER_THREAD));
  const contents = contentsOf(files);
  if (threads > 0) {
    await Promise.all(Array.from({ length: threads }, () => analyzeInThread(contents, take)));
    return;
  }
  for await (const [file, bytes] of contents) {
    take(file, await analyzeFile(file.path, bytes));
    // Yield, so that requests are served between files.
    await setImmediate();
  }
}

async function analyzeInThread(contents: ReturnType<typeof contentsOf>, take: Take): Promise<void> {
  const thread = new Worker(assetPath("dist", "index-thread.js"), { execArgv: [] });
  const answers = on(thread, "message") as AsyncIterator<[Analysis[]], undefined>;
  const sent: ListedFile[][] = [];

  async function send(): Promise<boolean> {
    const [files, batch]: [ListedFile[], Batch] = [[], []];
    for (let next; files.length < BATCH_FILES && !(next = await contents.next()).done;) {
      const [file, bytes] = next.value;
      files.push(file);
      // A copy, or the whole buffer that it is a slice of would be sent.
      batch.push([file.path, bytes && new Uint8Array(bytes)]);
    }
    if (files.length === 0) return false;
    thread.postMessage(batch);
    return sent.push(files) < BATCHES_AHEAD;
  }

  try {
    for (;;) {
      while (await send());
      const files = sent.shift();
      if (!files) return;
      const [results = []] = (await answers.next()).value ?? [];
      results.forEach((analysis, at) => files[at] && take(files[at], analysis));
    }
  } finally {
    await Promise.all([thread.terminate(), contents.return(undefined)]);
  }
}
