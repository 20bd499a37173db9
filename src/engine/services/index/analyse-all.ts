import { on } from "node:events";
import { availableParallelism } from "node:os";
import { setImmediate as breathe } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { assetPath } from "../../../assets.ts";
import type { Batch } from "./analyse-thread.ts";
import { analyse } from "./analyse.ts";
import type { Analysed } from "./database.ts";
import { contentsOf, type Listed } from "./files/source.ts";

/** A thread takes as long to start as about this many files take to parse. */
const FILES_FOR_A_THREAD = 400;
const MAX_THREADS = 4;
const BATCH_FILES = 32;
/** So that a thread has its next batch while the database is being written. */
const BATCHES_AHEAD = 6;

type Take = (file: Listed, analysed: Analysed) => void;

/** Hands over each file's analysis. Many files are shared among threads, which end with the call. */
export async function analyseAll(files: Listed[], take: Take): Promise<void> {
  const threads = Math.min(
    MAX_THREADS,
    availableParallelism(),
    Math.floor(files.length / FILES_FOR_A_THREAD),
  );
  const contents = contentsOf(files);
  if (threads > 0) {
    await Promise.all(Array.from({ length: threads }, () => drain(contents, take)));
    return;
  }
  for await (const [file, bytes] of contents) {
    take(file, await analyse(file.path, bytes));
    // Questions are answered between files.
    await breathe();
  }
}

async function drain(contents: ReturnType<typeof contentsOf>, take: Take): Promise<void> {
  const thread = new Worker(assetPath("dist", "index-thread.js"), { execArgv: [] });
  const answers = on(thread, "message") as AsyncIterator<[Analysed[]], undefined>;
  const sent: Listed[][] = [];

  async function send(): Promise<boolean> {
    const [files, batch]: [Listed[], Batch] = [[], []];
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
      results.forEach((analysed, at) => files[at] && take(files[at], analysed));
    }
  } finally {
    await Promise.all([thread.terminate(), contents.return(undefined)]);
  }
}
