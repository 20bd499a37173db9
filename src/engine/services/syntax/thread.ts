// The entry point of the thread that `client.ts` starts.
import { on } from "node:events";
import v8 from "node:v8";
import { type MessagePort, parentPort } from "node:worker_threads";
import { newSyntaxErrors } from "./errors.ts";
import type { Change } from "./change.ts";

// As for the policy's parser: V8's optimising compiler would spend seconds and hundreds of MiB on a grammar.
v8.setFlagsFromString("--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering");

async function serve(port: MessagePort): Promise<void> {
  for await (const [change] of on(port, "message") as AsyncIterable<[Change]>)
    port.postMessage(await newSyntaxErrors(change));
}

if (parentPort) void serve(parentPort);
