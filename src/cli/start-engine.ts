import { spawn } from "node:child_process";
import { closeSync, openSync, rmSync, statSync, writeFileSync } from "node:fs";
import { assetPath } from "../assets.ts";
import type { Folders } from "../engine/base/folders.ts";
import { engineEnv, type Environment } from "../protocol/environment.ts";
import { Failure, type FailureKind } from "../protocol/failure.ts";

/** V8 sizes its young generation by the machine, which costs the engine 40 MiB and gains it nothing. */
const SMALL_NURSERY = "--max-semi-space-size=4";
/** A mark that is older may be that of a client which was killed. */
const MARK_HOLDS_MS = 5000;

/** What a starting engine tells the client that started it. `taken`: another engine has the state folder. */
export type StartReport =
  { status: "ready" | "taken" } | { status: "failed"; kind: FailureKind; message: string };

/**
 * False when another engine has the state folder, or another client is starting one. The engine's lock keeps it
 * to one. The mark only spares commands that begin together from each loading an engine to find that out.
 */
export async function startEngine(folders: Folders, env: Environment, tied: boolean): Promise<boolean> {
  const mark = `${folders.socket}.starting`;
  if (isMarkedByAnother(mark)) return false;
  const report = await spawnEngine(folders, env, tied).finally(() => rmSync(mark, { force: true }));
  if (report.status === "failed") throw new Failure(report.kind, report.message);
  return report.status === "ready";
}

function isMarkedByAnother(mark: string): boolean {
  try {
    writeFileSync(mark, "", { flag: "wx" });
    return false;
  } catch {
    const made = statSync(mark, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return Math.abs(Date.now() - made) < MARK_HOLDS_MS;
  }
}

async function spawnEngine(folders: Folders, env: Environment, tied: boolean): Promise<StartReport> {
  const log = openSync(folders.log, "a", 0o600);
  const child = spawn(
    process.execPath,
    [SMALL_NURSERY, assetPath("dist", "engine.js"), ...(tied ? ["--tied"] : [])],
    {
      detached: true,
      env: engineEnv(env),
      stdio: ["ignore", log, log, "ipc"],
    },
  );
  closeSync(log);
  const report = await new Promise<StartReport>((resolve) => {
    const died = (): void =>
      resolve({
        status: "failed",
        kind: "failed",
        message: `The engine could not start. See ${folders.log}.`,
      });
    child.once("message", resolve).once("close", died).once("error", died);
  });
  child.unref();
  child.channel?.unref();
  return report;
}
