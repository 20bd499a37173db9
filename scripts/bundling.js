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

/** Ink and Yoga, its layout, await at their top level, which CommonJS cannot. Neither needs to. */
const withoutTopLevelAwait = {
  name: "without-top-level-await",
  setup(bundler) {
    const edit = (filter, change) =>
      bundler.onLoad({ filter }, ({ path }) => ({ contents: change(readFileSync(path, "utf8")) }));
    edit(/ink[/]build[/]reconciler[.]js$/, (source) => source.replaceAll("isDev()", "false"));
    edit(/yoga-layout[/]dist[/]src[/]index[.]js$/, (source) =>
      source.replace("import loadYoga", "$&, { wasm }").replace(
        /const Yoga = .*/,
        `const instantiateWasm = (imports, done) => done(new WebAssembly.Instance(new WebAssembly.Module(wasm), imports));
         const loaded = { instantiateWasm };
         loadYoga(loaded);
         const Yoga = wrapAssembly(loaded);`,
      ),
    );
    edit(/yoga-wasm-base64-esm[.]js$/, (source) => {
      const [, base64] = /;base64,([^"]+)"/.exec(source);
      return `${source.replace(base64, "")}\nexport const wasm = Buffer.from("${base64}", "base64");`;
    });
  },
};

/** Large, and only for those who use them, so each has a bundle of its own. */
const LIBRARIES = {
  "@ai-sdk/google": "ai-sdk",
  "@ai-sdk/openai": "ai-sdk",
  "@ai-sdk/openai-compatible": "ai-sdk",
  "@kubernetes/client-node": "kubernetes-client",
  "@anthropic-ai/bedrock-sdk": "bedrock-library",
  "@anthropic-ai/vertex-sdk": "vertex-library",
  "google-auth-library": "vertex-library",
  "@pydantic/genai-prices": "genai-prices",
};

const librariesApart = {
  name: "libraries-apart",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^(${Object.keys(LIBRARIES).join("|")})$`) }, ({ path }) => ({
      path: `./${LIBRARIES[path]}.js`,
      external: true,
    }));
  },
};

/** esbuild's options for an ES module that runs on Node. */
export const BUNDLING = {
  absWorkingDir: fileURLToPath(new URL("..", import.meta.url)),
  outdir: "dist",
  bundle: true,
  format: "esm",
  platform: "node",
  target: "node20.19",
  mainFields: ["module", "main"],
  // The runtime dependencies load native code, WebAssembly or data from their own folders. All else is bundled.
  external: [...Object.keys(manifest.dependencies), "bun:sqlite"],
  metafile: true,
  // write-file-atomic reads `__filename`, which ES modules lack.
  define: { "process.env.NODE_ENV": '"production"', __filename: "import.meta.url" },
  banner: {
    js: 'import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);',
  },
  plugins: [
    withoutDevtools,
    dockerOverHttpOnly,
    englishOnly,
    withoutTopLevelAwait,
    fasterInk,
    librariesApart,
  ],
  // Source text stays in memory. Names are kept, for stack traces.
  minifyWhitespace: true,
  lineLimit: 200,
  legalComments: "external",
  logLevel: "warning",
};

/** dist/ is CommonJS, which starts sooner, and for which V8's code cache can be used. */
export const COMMON_JS = {
  ...BUNDLING,
  format: "cjs",
  supported: { "dynamic-import": false },
  define: {
    "process.env.NODE_ENV": '"production"',
    "import.meta.dirname": "__dirname",
    "import.meta.url": "__filename",
  },
  banner: { js: '"use strict";' },
};

export const LIBRARY = { ...COMMON_JS, plugins: BUNDLING.plugins.filter((each) => each !== librariesApart) };
