import { assetPath } from "./assets.ts";

/**
 * The cause and the way out, if the error is that of a native module that does not load. SQLite's fits one major
 * version of Node. It and node-pty's are missing where npm ran no install scripts.
 */
export function nativeModuleProblem(error: unknown): string | undefined {
  const message = String(error);
  const cause = /NODE_MODULE_VERSION|did not self-register|\.node: undefined symbol/.test(message)
    ? `were built for another version of Node than this one (${process.versions.node})`
    : /Could not locate the bindings file|Failed to load native module/.test(message)
      ? "were never built, as happens when npm blocks their install scripts"
      : undefined;
  return (
    cause &&
    `pitwall's native modules ${cause}. Run \`npm rebuild --ignore-scripts=false better-sqlite3 node-pty\` in ${assetPath()}.`
  );
}
