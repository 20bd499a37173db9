import { once } from "node:events";
import manifest from "../../../package.json" with { type: "json" };
import { isInstallReplaced } from "../../assets.ts";
import { Failure } from "../../protocol/failure.ts";
import { UPGRADED } from "../services/errors.ts";
import type { Journal } from "../services/journal/journal.ts";
import { bashParser } from "../services/policy/shell/parse.ts";
import type { Connection } from "./connection.ts";

/**
 * An outdated engine that nobody needs stops, and the client that found it starts the new one.
 * One that is needed goes on, and this returns what to tell the person.
 */
export async function giveWayToUpgrade(
  { engine, stopEngine, gone }: Connection,
  clientVersion = "",
): Promise<string | undefined> {
  const isNewer =
    releaseOf(clientVersion).localeCompare(releaseOf(manifest.version), "en", { numeric: true }) > 0;
  if (!isNewer && !isInstallReplaced()) return undefined;
  if (engine.hasWork || engine.clients > 1) return UPGRADED;
  stopEngine.abort();
  // No answer: for a client, a closed socket means that the state folder is free.
  await once(gone, "abort");
  throw new Failure("failed", "The engine has given way to a newer pitwall.");
}

/** The parser's library is loaded from the install, which may be gone by the time of a task's first command. */
export function loadParserWithFirstTask(journal: Journal): void {
  const unsubscribe = journal.onEvent((event) => {
    if (event.type !== "task.moved" || event.state !== "running") return;
    unsubscribe();
    bashParser().catch((error: unknown) => console.error("Could not load the command parser:", error));
  });
}

function releaseOf(version: string): string {
  return version.replace(/[-+].*/, "");
}
