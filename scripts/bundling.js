import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";
import { fasterInk } from "./bundling-ink.js";

const manifest = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"));

/** Ink imports React's devtools, which it only uses in development. */
const withoutDevtools = {
  name: "without-devtools",
  setup(bundler) {
    bundler.onResolve({ filter: /^react-devtools-core$/ }, ({ path }) => ({ path, namespace: "empty" }));
    bundler.onLoad({ filter: /./, namespace: "empty" }, () => ({ contents: "export default {}" }));
  },
};

/** dockerode's SSH client and BuildKit sessions are not used. Their packages have install scripts. */
const dockerOverHttpOnly = {
  name: "docker-over-http-only",
  setup(bundler) {
    bundler.onLoad(
      { filter: /(dockerode[/]lib[/](session|buildkit)|docker-modem[/]lib[/]ssh)[.]js$/ },
      ({ path }) => ({
        contents: `module.exports = () => { throw new Error("${basename(path)} of dockerode is not bundled"); };`,
      }),
    );
  },
};

/** zod's messages in fifty other languages are most of its size. */
const englishOnly = {
  name: "english-only",
  setup(bundler) {
    bundler.onLoad({ filter: /zod[/]v4[/]locales[/]index[.]js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    }));
  },
};

/** Yoga, Ink's layout, reads its WebAssembly from a data: address. Given `fetch`, it loads Node's whole HTTP client for that. */
const yogaWithoutFetch = {
  name: "yoga-without-fetch",
  setup(bundler) {
    bundler.onLoad({ filter: /yoga-wasm-base64-esm[.]js$/ }, ({ path }) => ({
      contents: `const fetch = undefined;${readFileSync(path, "utf8")}`,
    }));
  },
};

/** esbuild's options for code that runs on Node. */
export const BUNDLING = {
  absWorkingDir: fileURLToPath(new URL("..", import.meta.url)),
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  mainFields: ["module", "main"],
  // The runtime dependencies load native code, WebAssembly or data from their own folders. All else is bundled.
  external: [
    ...Object.keys(manifest.dependencies),
    "pitwall/ai-sdk",
    "pitwall/kubernetes-client",
    "pitwall/genai-prices",
    "pitwall/bedrock-library",
    "pitwall/vertex-library",
    "bun:sqlite",
  ],
  // Large, and only for those who use it, so it is a bundle of its own.
  alias: {
    "@ai-sdk/google": "pitwall/ai-sdk",
    "@ai-sdk/openai": "pitwall/ai-sdk",
    "@ai-sdk/openai-compatible": "pitwall/ai-sdk",
    "@kubernetes/client-node": "pitwall/kubernetes-client",
    "@anthropic-ai/bedrock-sdk": "pitwall/bedrock-library",
    "@anthropic-ai/vertex-sdk": "pitwall/vertex-library",
    "google-auth-library": "pitwall/vertex-library",
    "@pydantic/genai-prices": "pitwall/genai-prices",
  },
  metafile: true,
  // write-file-atomic reads `__filename`, which ES modules lack.
  define: { "process.env.NODE_ENV": '"production"', __filename: "import.meta.url" },
  banner: {
    js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
  },
  plugins: [withoutDevtools, dockerOverHttpOnly, englishOnly, yogaWithoutFetch, fasterInk],
  // Source text stays in memory. Names are kept, for stack traces.
  minifyWhitespace: true,
  lineLimit: 200,
  legalComments: "external",
  logLevel: "warning",
};
