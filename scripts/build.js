// Bundles the program into dist/.
import { chmodSync, cpSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build, transform } from "esbuild";
import { buildIndex } from "./build-index.js";
import { buildPhonePage } from "./build-phone.js";
import { BUNDLING, COMMON_JS, LIBRARY } from "./bundling.js";
import { writeLicences } from "./licences.js";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
cpSync("node_modules/tree-sitter-bash/tree-sitter-bash.wasm", "dist/grammars/bash.wasm");
cpSync(new URL("rregex.wasm", import.meta.resolve("rregex")), "dist/rregex.wasm");
writeFileSync("dist/package.json", '{ "type": "commonjs" }\n');

/** A module as src/cli/code-cache.ts loads it: one function, in ASCII, which takes half the memory. */
function asFunction(code) {
  // esbuild has escaped all but regular expressions, comments and raw strings. An escape would change the last.
  const [raw] = /String\.raw`[^`]*[^\0-\x7f]/.exec(code) ?? [];
  if (raw) throw new Error(`Write this without String.raw, or in ASCII: ${raw}`);
  const escape = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return `(function(exports,require,module,__filename,__dirname){${code.replace(/[^\0-\x7f]/g, escape)}})`;
}

async function buildFunctions(options, toCommonJs = (code) => code) {
  const result = await build({ ...options, outExtension: { ".js": ".fn.js" }, write: false });
  const write = async ({ path, text }) =>
    writeFileSync(path, path.endsWith(".js") ? asFunction(await toCommonJs(text)) : text);
  await Promise.all(result.outputFiles.map(write));
  return result;
}

/** In chunks, so that a command loads only what it uses. esbuild splits only ES modules. */
function buildCommands() {
  const { format, supported, define, banner, target, minifyWhitespace, lineLimit } = COMMON_JS;
  const conversion = { format, supported, target, minifyWhitespace, lineLimit, banner: banner.js };
  return buildFunctions(
    { ...BUNDLING, define, banner: {}, entryPoints: { main: "src/cli/main.ts" }, splitting: true },
    async (code) => (await transform(code, conversion)).code,
  );
}

const builds = await Promise.all([
  buildPhonePage(),
  buildIndex(COMMON_JS),
  buildCommands(),
  // In one file, so that a running engine never loads a part of a newer build.
  buildFunctions({
    ...COMMON_JS,
    entryPoints: { engine: "src/cli/engine-process.ts", index: "src/engine/services/index/process.ts" },
  }),
  build({ ...COMMON_JS, target: "node12.20", entryPoints: { pitwall: "src/cli/start.ts" } }),
  build({
    ...COMMON_JS,
    alias: { rregex: "./node_modules/rregex/lib/commonjs.cjs" },
    entryPoints: {
      engine: "src/cli/engine-start.ts",
      "markdown-thread": "src/engine/services/web/markdown-thread.ts",
      "pattern-thread": "src/engine/services/patterns/thread.ts",
    },
  }),
  // A running engine starts this from memory, so it may load nothing from the install.
  build({
    ...BUNDLING,
    external: [],
    entryPoints: { lineage: "src/engine/features/lineage/attribution/worker.ts" },
  }),
  build({
    ...LIBRARY,
    entryPoints: {
      "ai-sdk": "src/engine/services/model/ai-sdk/libraries.ts",
      "aws-thread": "src/engine/services/model/anthropic/aws-thread.ts",
      "genai-prices": "@pydantic/genai-prices",
      "kubernetes-client": "@kubernetes/client-node",
      "vertex-library": "src/engine/services/model/anthropic/vertex-library.ts",
    },
  }),
  build({
    ...LIBRARY,
    // The client is always given its credentials, so it never loads its own chain.
    external: ["@aws-sdk/credential-providers"],
    entryPoints: { "bedrock-library": "@anthropic-ai/bedrock-sdk" },
  }),
]);
writeLicences(builds);
chmodSync("dist/pitwall.js", 0o755);
