// What the repository index adds to a build.
import { cpSync } from "node:fs";
import { build } from "esbuild";

/** Each grammar's package ships it as WebAssembly, so nothing native is compiled. */
const GRAMMARS = ["c", "cpp", "go", "java", "javascript", "python", "rust", "typescript", "tsx"];

export function buildIndex(options) {
  for (const grammar of GRAMMARS) {
    const folder = `node_modules/tree-sitter-${grammar === "tsx" ? "typescript" : grammar}`;
    cpSync(`${folder}/tree-sitter-${grammar}.wasm`, `dist/grammars/${grammar}.wasm`);
  }
  return build({
    ...options,
    entryPoints: {
      index: "src/cli/index-start.ts",
      "index-thread": "src/engine/services/index/worker.ts",
      "syntax-thread": "src/engine/services/syntax/thread.ts",
    },
  });
}
