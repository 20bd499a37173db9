import v8 from "node:v8";
import { Parser } from "web-tree-sitter";
import { readAsset } from "../../../../assets.ts";

let loading: Promise<Parser> | undefined;

/** The one bash parser, loaded on first use. */
export function bashParser(): Promise<Parser> {
  return (loading ??= load());
}

async function load(): Promise<Parser> {
  // V8's optimising compiler would spend seconds and up to 670 MiB on this grammar, for scripts of a few lines.
  // Set this late, the first flag does not imply the others.
  v8.setFlagsFromString("--liftoff-only --no-wasm-tier-up --no-wasm-dynamic-tiering");
  const { Language, Parser } = await import("web-tree-sitter");
  await Parser.init();
  return new Parser().setLanguage(await Language.load(readAsset("dist", "grammars", "bash.wasm")));
}
