import { existsSync, lstatSync, mkdirSync } from "node:fs";
import { readdir, rm, stat } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { messageOf, UsageError } from "../../protocol/failure.ts";

export const CONFIG_FILE = "agent.config.json";

/** macOS has the shortest limit on a socket's path. */
const MAX_SOCKET_PATH = 103;

export interface Folders {
  state: string;
  /** The person's own config file. */
  config: string;
  socket: string;
  log: string;
}

export function locateFolders(env: NodeJS.ProcessEnv): Folders {
  const xdg = (variable: string, fallback: string): string =>
    path.resolve(env[variable] || path.join(os.homedir(), fallback), "pitwall");
  const home = env.PITWALL_HOME ? path.resolve(env.PITWALL_HOME) : null;
  const state = home ?? xdg("XDG_STATE_HOME", ".local/state");
  const socket = path.join(state, "run", "engine.sock");
  return {
    state,
    config: path.join(home ?? xdg("XDG_CONFIG_HOME", ".config"), CONFIG_FILE),
    socket: Buffer.byteLength(socket) <= MAX_SOCKET_PATH ? socket : shortSocketFor(state),
    log: path.join(state, "engine.log"),
  };
}

export function hasHadTasks({ state }: Folders): boolean {
  return existsSync(path.join(state, "projects"));
}

function shortSocketFor(state: string): string {
  // Not imported, since every command would load it for this rare case.
  const { createHash } = process.getBuiltinModule("node:crypto");
  const digest = createHash("sha256").update(state).digest("hex").slice(0, 16);
  return `/tmp/pitwall-${process.getuid?.()}/${digest}.sock`;
}

/** Clients send their key to the socket, so only the person may have access to its folder. */
export function prepareFolders({ state, socket }: Folders): void {
  const socketFolder = path.dirname(socket);
  try {
    for (const folder of [state, socketFolder]) mkdirSync(folder, { recursive: true, mode: 0o700 });
  } catch (error) {
    throw new UsageError(
      `Cannot make pitwall's state folder (${messageOf(error)}). Set PITWALL_HOME to a folder that you can write to.`,
    );
  }
  const { uid, mode } = lstatSync(socketFolder);
  if (uid !== process.getuid?.() || (mode & 0o077) !== 0) {
    throw new UsageError(
      `${socketFolder} must belong to you and be closed to others. Remove it, or run chmod 700 on it.`,
    );
  }
}

export async function removeOldFiles(folder: string, maxAgeMs: number, suffix = ""): Promise<void> {
  for (const name of (await readdir(folder)).filter((one) => one.endsWith(suffix))) {
    const file = path.join(folder, name);
    const stats = await stat(file).catch(() => null);
    if (stats && Date.now() - stats.mtimeMs > maxAgeMs) await rm(file, { force: true });
  }
}
