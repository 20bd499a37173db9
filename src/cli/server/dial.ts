import type { Socket } from "node:net";
import type { z } from "zod";
import manifest from "../../../package.json" with { type: "json" };
import { type Client, EngineGone, socketClient } from "../../protocol/client.ts";
import type { Params } from "../../protocol/commands.ts";
import type { Environment } from "../../protocol/environment.ts";
import { Failure } from "../../protocol/failure.ts";
import { PROTOCOL_VERSION } from "../../protocol/wire.ts";
import type { SshSession } from "../../sandbox/ssh/session.ts";
import type { Session } from "../connect.ts";
import { carriedEnv, Greeting, GREETING_MARK, listenForLife } from "./greeting.ts";
import { forwardHere } from "./ports.ts";
import { Server } from "./server.ts";
import { exportHere, importFromHere } from "./task-files.ts";

/** The login, and the minute that the engine there has to start. */
const GREETING_TIMEOUT_MS = 90_000;
const MAX_GREETING_LENGTH = 64 * 1024;

export class ConnectionLost extends Failure {
  constructor({ name }: Server) {
    super(
      "failed",
      `The connection to the engine on ${name} ended. \`pitwall status\` shows where each task stands.`,
    );
  }
}

export interface Caller {
  channel: string;
  cwd: string;
  env: Environment;
}

/** Null when no engine runs there, and `start` is off. */
export async function dial(
  { channel, cwd, env }: Caller,
  { start, inFolder }: { start: boolean; inFolder: boolean },
): Promise<Session | null> {
  const server = new Server(env, cwd);
  const words = ["engine", "stdio", ...(start ? [] : ["--no-start"])];
  const session = server.open(server.pitwall(words, { inFolder }));
  try {
    const { protocol, version, running } = await greetingOf(session, server);
    if (protocol !== PROTOCOL_VERSION) {
      throw new Failure(
        "usage",
        `${server.name} has pitwall ${version}, which this one (${manifest.version}) cannot talk to. Install the same release on both.`,
      );
    }
    if (!running) {
      session.stream.destroy();
      return null;
    }
    const client = acrossSsh(session.stream, server, cwd);
    return {
      client,
      engine: await client.request("hello", { protocol, channel, cwd: "", env: carriedEnv(env) }),
    };
  } catch (error) {
    session.stream.destroy();
    throw error;
  }
}

async function greetingOf({ stream, ended }: SshSession, server: Server): Promise<z.infer<typeof Greeting>> {
  let printed = "";
  let timer: NodeJS.Timeout | undefined;
  let read: (text: string) => void = () => undefined;
  const json = await new Promise<string>((resolve, reject) => {
    read = (text) => {
      printed = (printed + text).slice(-MAX_GREETING_LENGTH);
      const line = new RegExp(`^${GREETING_MARK}(.*)\n`, "m").exec(printed)?.[1];
      if (line) resolve(line);
    };
    stream.setEncoding("utf8").on("data", read);
    // It may have greeted and left, and what it printed may still be on its way.
    stream.once("close", () => void ended.then((ending) => reject(server.failure(ending))));
    const silence = new Failure(
      "failed",
      `pitwall on ${server.name} was silent for ${GREETING_TIMEOUT_MS / 1000} s.`,
    );
    timer = setTimeout(() => reject(silence), GREETING_TIMEOUT_MS);
  }).finally(() => {
    clearTimeout(timer);
    stream.off("data", read);
  });
  return Greeting.parse(JSON.parse(json));
}

/** A client whose files and ports are this machine's, though its engine is the server's. */
function acrossSsh(stream: Socket, server: Server, cwd: string): Client {
  const engine = socketClient(stream);
  const ping = (): void => void engine.request("ping", {}).catch(() => undefined);
  void engine.closed.then(
    listenForLife(
      () => stream.bytesRead,
      ping,
      () => engine.close(),
    ),
  );

  const special: Record<string, (params: never) => Promise<unknown>> = {
    hello: (params: Params<"hello">) => engine.request("hello", { ...params, env: carriedEnv(params.env) }),
    "task.export": (params: Params<"task.export">) => exportHere(engine, server, cwd, params),
    "task.import": (params: Params<"task.import">) => importFromHere(engine, server, cwd, params),
    "task.forward": (params: Params<"task.forward">) => forwardHere(engine, server, params),
  };
  const request: Client["request"] = (command, params) =>
    (special[command]?.(params as never) as Promise<never> | undefined) ?? engine.request(command, params);
  return {
    ...engine,
    request: (command, params) =>
      request(command, params).catch((error: unknown) => {
        throw error instanceof EngineGone ? new ConnectionLost(server) : error;
      }),
  };
}
