// Bundles the program into dist/.
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build, transform } from "esbuild";
import { buildIndex } from "./build-index.js";
import { buildPhonePage } from "./build-phone.js";
import { BUNDLING } from "./bundling.js";
import { writeLicences } from "./licences.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
cpSync("node_modules/tree-sitter-bash/tree-sitter-bash.wasm", "dist/grammars/bash.wasm");
cpSync(new URL("rregex.wasm", import.meta.resolve("rregex")), "dist/rregex.wasm");

const builds = await Promise.all([
  buildPhonePage(),
  buildIndex(BUNDLING),
  // In chunks, so that a command loads only what it uses.
  build({ ...BUNDLING, entryPoints: { main: "src/cli/main.ts" }, splitting: true }),
  build({ ...BUNDLING, entryPoints: { "markdown-thread": "src/engine/services/web/markdown-thread.ts" } }),
  build({ ...BUNDLING, entryPoints: { "pattern-thread": "src/engine/services/patterns/thread.ts" } }),
  // A running engine starts this from memory, so it may load nothing from the install.
  build({
    ...BUNDLING,
    external: [],
    entryPoints: { lineage: "src/engine/features/lineage/attribution/worker.ts" },
  }),
  // In one file, so that a running engine never loads a part of a newer build.
  build({ ...BUNDLING, entryPoints: { engine: "src/cli/engine-process.ts" } }),
  build({
    ...BUNDLING,
    alias: {},
    entryPoints: { "ai-sdk": "src/engine/services/model/ai-sdk/libraries.ts" },
  }),
  build({ ...BUNDLING, alias: {}, entryPoints: { "kubernetes-client": "@kubernetes/client-node" } }),
  build({
    ...BUNDLING,
    alias: {},
    entryPoints: {
      "aws-thread": "src/engine/services/model/anthropic/aws-thread.ts",
      "vertex-library": "src/engine/services/model/anthropic/vertex-library.ts",
    },
  }),
  build({
    ...BUNDLING,
    alias: {},
    // The client is always given its credentials, so it never loads its own chain.
    external: ["@aws-sdk/credential-providers"],
    entryPoints: { "bedrock-library": "@anthropic-ai/bedrock-sdk" },
  }),
  // CommonJS, since it is loaded with `require`.
  build({
    ...BUNDLING,
    alias: {},
    banner: {},
    format: "cjs",
    outExtension: { ".js": ".cjs" },
    entryPoints: { "genai-prices": "@pydantic/genai-prices" },
  }),
]);
writeLicences(builds);
const start = await transform(readFileSync("src/cli/start.ts", "utf8"), {
  loader: "ts",
  target: "node12.20",
});
writeFileSync("dist/pitwall.js", start.code.replace("./main.ts", "./main.js"), { mode: 0o755 });
