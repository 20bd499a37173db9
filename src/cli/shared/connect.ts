import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createConnection } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { assetPath } from "../../assets.ts";
import { type Folders, locateFolders, prepareFolders } from "../../engine/base/folders.ts";
import { type Client, type EngineConnection, socketClient } from "../../protocol/client.ts";
import type { CommandName, Params, Results } from "../../protocol/commands.ts";
import { clientEnv, engineEnv, type Environment } from "../../protocol/environment.ts";
import { Failure, type FailureKind, UsageError } from "../../protocol/failure.ts";
import { PROTOCOL_VERSION } from "../../protocol/wire.ts";
import type { Caller } from "../ssh/client.ts";
import { printStderr } from "./output.ts";
import manifest from "../../../package.json" with { type: "json" };

// Connecting to the engine, and starting it when none runs.

const START_DEADLINE_MS = 60_000;
const POLL_MS = 50;
const POLLS_BETWEEN_STARTS = 20;

/** V8 sizes its young generation by the machine, which costs the engine 40 MiB and gains it nothing. */
export const ENGINE_FLAGS = ["--max-semi-space-size=4"];
/** A marker that is older may be that of a client which was killed. */
const START_MARKER_MS = 5000;

export interface ConnectOptions {
  channel?: string;
  cwd?: string;
  env?: Environment;
  /** An engine that this call starts ends with this process. */
  tied?: boolean;
  /** Gets the engine's notice about itself, which otherwise goes to standard error. */
  onNotice?: (notice: string) => void;
}

/** What a starting engine tells the client that started it. `taken`: another engine has the state folder. */
export type StartReport =
  { status: "ready" | "taken" } | { status: "failed"; kind: FailureKind; message: string };

/**
 * False when another engine has the state folder, or another client is starting one. The engine's lock
 * ensures that only one runs. The marker file only saves concurrent commands from each spawning one.
 */
export async function startEngine(folders: Folders, env: Environment, tied: boolean): Promise<boolean> {
  const marker = `${folders.socket}.starting`;
  if (isStartingElsewhere(marker)) return false;
  const report = await spawnEngine(folders, env, tied).finally(() => rmSync(marker, { force: true }));
  if (report.status === "failed") throw new Failure(report.message, report.kind);
  return report.status === "ready";
}

/** Sends one command, on a connection of its own. */
export function request<Name extends CommandName>(
  command: Name,
  params: Params<Name>,
): Promise<Results[Name]> {
  return withEngine((client) => client.request(command, params));
}

/** Runs one command's work on a connection of its own. */
export async function withEngine<Result>(use: (client: Client) => Promise<Result>): Promise<Result> {
  let client = await connect();
  if (process.env.PITWALL_HOST) {
    const { redialing } = await import("../ssh/client.ts");
    client = redialing(client, callerOf({}), () =>
      printStderr("The connection was lost. Connecting again; the task goes on.", "dim"),
    );
  }
  return use(client).finally(() => client.close());
}

/** Connects to the engine, and starts it first if need be. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const deadline = performance.now() + START_DEADLINE_MS;
  const { env = process.env, tied = false } = options;
  if (env.PITWALL_HOST)
    return (await import("../ssh/client.ts")).connectToServer(callerOf(options), { start: true });
  const folders = locateFolders(env);
  for (let poll = 0; performance.now() < deadline; poll++) {
    const running = await connectIfRunning(options);
    if (running?.engine.protocol === PROTOCOL_VERSION) {
      const { notice } = running.engine;
      if (notice && options.onNotice) options.onNotice(notice);
      else if (notice && options.channel !== "cockpit") printStderr(notice, "yellow");
      return running.client;
    }
    if (running) {
      running.client.close();
      throw new UsageError(
        `The running engine is pitwall ${running.engine.version}, which this one cannot talk to. Run \`pitwall engine stop\`, then try again.`,
      );
    }
    // The engine that has the folder may be starting, or on its way out.
    const started = poll % POLLS_BETWEEN_STARTS === 0 && (await startEngine(folders, env, tied));
    if (!started) await sleep(POLL_MS);
  }
  throw new Failure(
    `An engine holds ${folders.state} but does not answer on ${folders.socket}. See ${folders.log}.`,
  );
}

export async function connectIfRunning(options: ConnectOptions = {}): Promise<EngineConnection | null> {
  const { channel, cwd, env } = callerOf(options);
  if (env.PITWALL_HOST)
    return (await import("../ssh/client.ts")).dial({ channel, cwd, env }, { start: false, inFolder: false });
  const folders = locateFolders(env);
  prepareFolders(folders);
  const socket = createConnection(folders.socket);
  const client = socketClient(socket);
  const frozen = new Failure(
    `The engine on ${folders.socket} has not answered for a minute. End its process (dist/engine.js), and nothing is lost. See ${folders.log}.`,
  );
  const deadline = setTimeout(() => socket.destroy(frozen), START_DEADLINE_MS);
  try {
    await once(socket, "connect");
    return {
      client,
      engine: await client.request("hello", {
        protocol: PROTOCOL_VERSION,
        version: manifest.version,
        channel,
        cwd,
        env: clientEnv(env),
      }),
    };
  } catch {
    if (socket.errored === frozen) throw frozen;
    client.close();
    return null;
  } finally {
    clearTimeout(deadline);
  }
}

function callerOf({ channel = "cli", cwd = currentFolder(), env = process.env }: ConnectOptions): Caller {
  return { channel, cwd, env };
}

function currentFolder(): string {
  try {
    return process.cwd();
  } catch {
    throw new UsageError("The current folder no longer exists. Change to your project's checkout.");
  }
}

function isStartingElsewhere(marker: string): boolean {
  try {
    writeFileSync(marker, "", { flag: "wx" });
    return false;
  } catch {
    const made = statSync(marker, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    return Math.abs(Date.now() - made) < START_MARKER_MS;
  }
}

async function spawnEngine(folders: Folders, env: Environment, tied: boolean): Promise<StartReport> {
  const log = openSync(folders.log, "a", 0o600);
  const child = spawn(
    process.execPath,
    [...ENGINE_FLAGS, assetPath("dist", "engine.js"), ...(tied ? ["--tied"] : [])],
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
