import { once } from "node:events";
import { createConnection } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import manifest from "../../package.json" with { type: "json" };
import { locateFolders, prepareFolders } from "../engine/base/folders.ts";
import { type Client, EngineGone, socketClient } from "../protocol/client.ts";
import type { Results } from "../protocol/commands.ts";
import { clientEnv, type Environment } from "../protocol/environment.ts";
import { Failure } from "../protocol/failure.ts";
import { PROTOCOL_VERSION } from "../protocol/wire.ts";
import { tell } from "./output.ts";
import { startEngine } from "./start-engine.ts";

const START_DEADLINE_MS = 60_000;
const POLL_MS = 50;
const POLLS_BETWEEN_STARTS = 20;

export interface ConnectOptions {
  channel?: string;
  cwd?: string;
  env?: Environment;
  /** An engine that this call starts ends with this process. */
  tied?: boolean;
  /** Hears what the engine has to say about itself, in place of standard error. */
  onNotice?: (notice: string) => void;
}

export interface Session {
  client: Client;
  engine: Results["hello"];
}

/** Connects to the engine, and starts it first if need be. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const deadline = performance.now() + START_DEADLINE_MS;
  const { env = process.env, tied = false } = options;
  if (env.PITWALL_HOST) return connectToServer(options);
  const folders = locateFolders(env);
  for (let poll = 0; performance.now() < deadline; poll++) {
    const session = await connectIfRunning(options);
    if (session?.engine.protocol === PROTOCOL_VERSION) {
      const { notice } = session.engine;
      if (notice && options.onNotice) options.onNotice(notice);
      else if (notice && options.channel !== "cockpit") tell(notice, "yellow");
      return session.client;
    }
    if (session) {
      session.client.close();
      throw new Failure(
        "usage",
        `The running engine is pitwall ${session.engine.version}, which this one cannot talk to. Run \`pitwall engine stop\`, then try again.`,
      );
    }
    // The engine that has the folder may be starting, or on its way out.
    const started = poll % POLLS_BETWEEN_STARTS === 0 && (await startEngine(folders, env, tied));
    if (!started) await sleep(POLL_MS);
  }
  throw new Failure(
    "failed",
    `An engine holds ${folders.state} but does not answer on ${folders.socket}. See ${folders.log}.`,
  );
}

export async function connectIfRunning({
  channel = "cli",
  cwd = currentFolder(),
  env = process.env,
}: ConnectOptions = {}): Promise<Session | null> {
  if (env.PITWALL_HOST)
    return (await import("./server/dial.ts")).dial({ channel, cwd, env }, { start: false, inFolder: false });
  const folders = locateFolders(env);
  prepareFolders(folders);
  const socket = createConnection(folders.socket);
  const client = socketClient(socket);
  const frozen = new Failure(
    "failed",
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

/** Runs one command's work on a connection of its own. */
export async function withEngine<Result>(use: (client: Client) => Promise<Result>): Promise<Result> {
  let client = await connect();
  if (process.env.PITWALL_HOST) {
    const { patientClient } = await import("./server/patient-client.ts");
    client = patientClient(client, { channel: "cli", cwd: currentFolder(), env: process.env });
  }
  return use(client).finally(() => client.close());
}

async function connectToServer({
  channel = "cli",
  cwd = currentFolder(),
  env = process.env,
}: ConnectOptions): Promise<Client> {
  const session = await (
    await import("./server/dial.ts")
  ).dial({ channel, cwd, env }, { start: true, inFolder: true });
  if (!session) throw new EngineGone();
  return session.client;
}

function currentFolder(): string {
  try {
    return process.cwd();
  } catch {
    throw new Failure("usage", "The current folder no longer exists. Change to your project's checkout.");
  }
}
