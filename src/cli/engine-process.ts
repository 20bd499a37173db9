import { holdAssets } from "../assets.ts";
import { locateFolders } from "../engine/base/folders.ts";
import { Engine } from "../engine/server/engine.ts";
import { loadParserWithFirstTask, serve } from "../engine/server/server.ts";
import { toStorageFailure } from "../engine/services/errors.ts";
import { lockStateFolder } from "../engine/services/journal/database.ts";
import { Failure, messageOf } from "../protocol/failure.ts";
import type { StartReport } from "./shared/connect.ts";

// The engine's own process, which `shared/connect.ts` starts in the background.

/** The client may be gone by now, which is no reason to stop. */
function report(message: StartReport): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, resolve) ?? resolve(null));
}

const stop = new AbortController();
for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, () => stop.abort());
if (process.argv.includes("--tied")) process.on("disconnect", () => stop.abort());
// One agent's stray failure must not take the others down.
process.on("unhandledRejection", (error) => console.error("Unhandled rejection:", error));
// Nor must a log on a full disk.
for (const log of [process.stdout, process.stderr]) log.on("error", () => undefined);

async function run(onWarm: () => void): Promise<void> {
  const folders = locateFolders(process.env);
  try {
    process.chdir("/");
    holdAssets();
    const lock = lockStateFolder(folders.state);
    if (lock) {
      const engine = new Engine(folders);
      loadParserWithFirstTask(engine.journal);
      engine.journal.onEvent((event) => event.type === "task.moved" && event.state === "done" && onWarm());
      await serve(engine, stop, () => void report({ status: "ready" }));
    } else {
      await report({ status: "taken" });
    }
    lock?.close();
    process.exit(0);
  } catch (thrown) {
    const error = toStorageFailure(thrown, `pitwall's store in ${folders.state}`);
    console.error("The engine failed:", error);
    await report({
      status: "failed",
      kind: error instanceof Failure ? error.kind : "failed",
      message: messageOf(error),
    });
    process.exit(1);
  }
}

/** Resolves once a task has been done, and so most of the code that tasks need has been compiled. */
export const warmedUp = new Promise<void>((resolve) => void run(resolve));
