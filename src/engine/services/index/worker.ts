// The entry point of the worker threads that `indexer.ts` starts. Each analyzes batches of files in turn.
import { on } from "node:events";
import { type MessagePort, parentPort } from "node:worker_threads";
import { analyzeFile } from "./analyze.ts";
import type { Analysis } from "./database.ts";

export type Batch = [path: string, bytes: Uint8Array | null][];

async function serve(port: MessagePort): Promise<void> {
  for await (const [batch] of on(port, "message") as AsyncIterable<[Batch]>) {
    const results: Analysis[] = [];
    for (const [path, bytes] of batch) results.push(await analyzeFile(path, bytes && Buffer.from(bytes)));
    port.postMessage(results);
  }
}

if (parentPort) void serve(parentPort);
