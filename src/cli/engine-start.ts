// The entry of dist/engine.js.
import v8 from "node:v8";
import { loadProgram } from "./code-cache.ts";

// Before anything is compiled, since the code cache holds only for one set of flags.
const FLAGS = [
  // The command parser sets these, and says why.
  "--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering",
  // The engine spreads its time over thousands of functions. Optimising all but the hottest costs more than it saves.
  process.versions.node.startsWith("20.")
    ? "--interrupt-budget=1000000"
    : "--invocation-count-for-turbofan=30000",
  // Its young generation is too small to share among threads.
  "--no-parallel-scavenge",
  // With memory to spare, V8 would let garbage grow to three times what is in use.
  "--heap-growing-percent=25",
];
v8.setFlagsFromString(FLAGS.join(" "));

const { exports, saveCache } = loadProgram(import.meta.dirname, "engine.fn.js", "engine");
void (exports as typeof import("./engine-process.ts")).warmedUp.then(saveCache);
