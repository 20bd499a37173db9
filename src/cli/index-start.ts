// The entry of dist/index.js, for which a task's first prompt may wait.
import { loadProgram } from "./code-cache.ts";

/** It is killed when idle, so it cannot save at its exit. By now it has answered its first requests. */
const WARM_MS = 1000;

setTimeout(loadProgram(import.meta.dirname, "index.fn.js", "index").saveCache, WARM_MS).unref();
