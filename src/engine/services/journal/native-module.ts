import Sqlite from "better-sqlite3";
import { assetPath } from "../../../assets.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";

/** SQLite's addon fits one major version of Node, and is missing where npm ran no install scripts. */
export function nativeModuleFailure(error: unknown): Failure | undefined {
  const message = messageOf(error);
  const cause = /NODE_MODULE_VERSION|did not self-register|\.node: undefined symbol/.test(message)
    ? `were built for another version of Node than this one (${process.versions.node})`
    : message.includes("Could not locate the bindings file")
      ? "were never built, as happens when npm runs no install scripts"
      : undefined;
  if (cause === undefined) return undefined;
  return new Failure(
    "usage",
    `pitwall's native modules ${cause}. Install pitwall again, or run \`npm rebuild --ignore-scripts=false better-sqlite3 node-pty\` in ${assetPath()}.`,
  );
}

/** Loads the addon, which is the only way to know that it fits. */
export function sqliteVersion(): string {
  try {
    const db = new Sqlite(":memory:");
    const version = String(db.prepare("SELECT sqlite_version()").pluck().get());
    db.close();
    return version;
  } catch (error) {
    throw nativeModuleFailure(error) ?? error;
  }
}
