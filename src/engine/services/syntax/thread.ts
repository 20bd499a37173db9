// The entry point of the thread that `client.ts` starts.
import { on } from "node:events";
import v8 from "node:v8";
import { parentPort } from "node:worker_threads";
import { newSyntaxErrors } from "./errors.ts";
import type { Change } from "./change.ts";

// As for the policy's parser: V8's optimising compiler would spend seconds and hundreds of MiB on a grammar.
v8.setFlagsFromString("--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering");

if (parentPort) {
  for await (const [change] of on(parentPort, "message") as AsyncIterable<[Change]>)
    parentPort.postMessage(await newSyntaxErrors(change));
}
