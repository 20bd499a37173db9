// The entry of dist/engine.js.
import { loadProgram } from "./code-cache.ts";

const { exports, saveCache } = loadProgram(import.meta.dirname, "engine.fn.js", "engine");
void (exports as typeof import("./engine-process.ts")).warmedUp.then(saveCache);
