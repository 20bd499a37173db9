// A thread that `analyse-all.ts` starts. It answers each batch of files in turn.
import { on } from "node:events";
import { parentPort } from "node:worker_threads";
import { analyse } from "./analyse.ts";
import type { Analysed } from "./database.ts";

export type Batch = [path: string, bytes: Uint8Array | null][];

if (parentPort) {
  for await (const [batch] of on(parentPort, "message") as AsyncIterable<[Batch]>) {
    const results: Analysed[] = [];
    for (const [path, bytes] of batch) results.push(await analyse(path, bytes && Buffer.from(bytes)));
    parentPort.postMessage(results);
  }
}
