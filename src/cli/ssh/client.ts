import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import type { Socket } from "node:net";
import path from "node:path";
import type { Duplex } from "node:stream";
import type { z } from "zod";
import { readConfig } from "../../engine/base/config/file.ts";
import { locateFolders } from "../../engine/base/folders.ts";
import { MAX_MEGABYTES, placeTaskFile } from "../../engine/features/sharing/task-file.ts";
import { type Forward, forwardPort } from "../../engine/services/network/ports.ts";
import { type Client, type EngineConnection, EngineGone, socketClient } from "../../protocol/client.ts";
import type { Params, Results } from "../../protocol/commands.ts";
import { taskFileName } from "../../protocol/commands/work.ts";
import { clientEnv, type Environment } from "../../protocol/environment.ts";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";
import { isShippedAgent, PROGRAMS } from "../../protocol/hosted.ts";
import type { ProviderName } from "../../protocol/providers.ts";
import { retryingClient } from "../../protocol/reconnect.ts";
import { PROTOCOL_VERSION } from "../../protocol/wire.ts";
import { quote } from "../../sandbox/quote.ts";
import type { SshSession } from "../../sandbox/ssh.ts";
import { forwardedEnv, Greeting, GREETING_MARK, watchHeartbeat } from "./bridge.ts";
import { Server } from "./server.ts";
import manifest from "../../../package.json" with { type: "json" };

// A client for an engine on a server, over ssh. Task files and forwarded ports are still this machine's.

/** The login, and the minute that the engine there has to start. */
const GREETING_TIMEOUT_MS = 90_000;
const MAX_GREETING_LENGTH = 64 * 1024;

/** By task and port inside. `there` is the server's port, which a new sandbox may change. */
const forwards = new Map<string, { there: number; here: Forward[] }>();

/** The providers that a flag or the cockpit has named. They hold for each later connection of this process. */
export const askedProviders = new Set<ProviderName>();

/** Those whose keys go to the server. A repository's config does not count. */
export function chosenProviders(env: Environment): ProviderName[] {
  const { model } = readConfig(locateFolders(env).config).values;
  const sections = [model, model?.fallback, ...Object.values(model?.roles ?? {})];
  return [...askedProviders, ...sections.flatMap((section) => section?.provider ?? [])];
}

export class ConnectionLost extends Failure {
  constructor({ name }: Server) {
    super(`The connection to the engine on ${name} ended. \`pitwall status\` shows where each task stands.`);
  }
}

export interface Caller {
  channel: string;
  cwd: string;
  env: Environment;
}

export async function connectToServer(caller: Caller, { start }: { start: boolean }): Promise<Client> {
  const connection = await dial(caller, { start, inFolder: true });
  if (!connection) throw new EngineGone();
  return connection.client;
}

/** Lets a command that follows a task outlast a sleep or a change of network. It gives up if the engine has stopped. */
export function redialing(first: Client, caller: Caller, onDisconnect: () => void): Client {
  function onError(error: unknown): void {
    const mayPass = error instanceof Failure && error.kind === "failed" && !(error instanceof EngineGone);
    if (!mayPass) throw error;
  }
  const connect = (): Promise<Client> => connectToServer(caller, { start: false });
  return retryingClient(
    first,
    { connect, onDisconnect, onError },
    (error) => error instanceof ConnectionLost,
  );
}

/** Null when no engine runs there, and `start` is off. */
export async function dial(
  { channel, cwd, env }: Caller,
  { start, inFolder }: { start: boolean; inFolder: boolean },
): Promise<EngineConnection | null> {
  const server = new Server(env, cwd);
  const words = ["engine", "stdio", ...(start ? [] : ["--no-start"])];
  const session = server.open(server.pitwall(words, { inFolder }));
  try {
    const { protocol, version, running } = await greetingOf(session, server);
    if (protocol !== PROTOCOL_VERSION) {
      throw new UsageError(
        `${server.name} has pitwall ${version}, which this one (${manifest.version}) cannot talk to. Install the same release on both.`,
      );
    }
    if (!running) {
      session.stream.destroy();
      return null;
    }
    const client = sshClient(session.stream, server, cwd);
    return {
      client,
      engine: await client.request("hello", { protocol, channel, cwd: "", env: clientEnv(env) }),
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
    const silence = new Failure(`pitwall on ${server.name} was silent for ${GREETING_TIMEOUT_MS / 1000} s.`);
    timer = setTimeout(() => reject(silence), GREETING_TIMEOUT_MS);
  }).finally(() => {
    clearTimeout(timer);
    stream.off("data", read);
  });
  return Greeting.parse(JSON.parse(json));
}

/** A client whose files and ports are this machine's, though its engine is the server's. */
export function sshClient(stream: Socket, server: Server, cwd: string): Client {
  const engine = socketClient(stream);
  const ping = (): void => void engine.request("ping", {}).catch(() => undefined);
  void engine.closed.then(
    watchHeartbeat(
      () => stream.bytesRead,
      ping,
      () => engine.close(),
    ),
  );

  let greeted: Params<"hello"> | undefined;
  function hello(params: Params<"hello">): Promise<Results["hello"]> {
    greeted = params;
    return engine.request("hello", { ...params, env: forwardedEnv(params.env, chosenProviders(params.env)) });
  }
  /** Naming a maker's own agent chooses that maker, unless it is to be signed in to. */
  async function sendKeyOf(asked: {
    provider?: ProviderName;
    agent?: string;
    terminal?: boolean;
  }): Promise<void> {
    const { agent = "", terminal } = asked;
    const provider =
      asked.provider ?? (isShippedAgent(agent) && !terminal ? PROGRAMS[agent].ownProvider : undefined);
    if (!provider || !greeted) return;
    askedProviders.add(provider);
    await hello(greeted);
  }

  const special: Record<string, (params: never) => Promise<unknown>> = {
    hello,
    "task.start": (params: Params<"task.start">) =>
      sendKeyOf(params).then(() => engine.request("task.start", params)),
    "task.resume": (params: Params<"task.resume">) =>
      sendKeyOf(params).then(() => engine.request("task.resume", params)),
    async "eval.estimate"(params: Params<"eval.estimate">) {
      for (const { agent } of params.agents) await sendKeyOf({ agent, provider: params.provider });
      return engine.request("eval.estimate", params);
    },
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

/**
 * Carries a port on from the server's loopback to this one, for as long as this process runs. Each connection
 * has an ssh of its own, so the port still works after a sleep.
 */
export async function forwardHere(
  engine: Client,
  server: Server,
  { to, ...inside }: Params<"task.forward">,
): Promise<Results["task.forward"]> {
  if (to !== undefined && !(Number.isInteger(to) && to >= 1 && to <= 65535))
    throw new UsageError("A port is a whole number from 1 to 65535.");
  const there = await engine.request("task.forward", inside);
  const key = `${there.task} ${there.inside}`;
  const route = forwards.get(key) ?? { there: there.port, here: [] };
  route.there = there.port;
  forwards.set(key, route);
  const connect = (): Promise<Duplex> =>
    Promise.resolve(server.open(undefined, ["-W", `127.0.0.1:${route.there}`]).stream);
  // Asking again gives the same address, so a browser's tab and cookies stay good.
  const known = route.here.find(({ port }) => port === (to ?? port));
  const here = known ?? (await forwardPort({ connect }, there.inside, to));
  if (!known) route.here.push(here);
  return { ...there, port: here.port, url: there.url.replace(`:${there.port}`, `:${here.port}`) };
}

export function closeForwards(): void {
  for (const forward of [...forwards.values()].flatMap(({ here }) => here)) forward.close();
  forwards.clear();
}

export async function exportHere(
  engine: Client,
  server: Server,
  cwd: string,
  params: Params<"task.export">,
): Promise<Results["task.export"]> {
  const { uid: task, branch } = await engine.request("task.show", { task: params.task });
  const file = path.resolve(cwd, params.file ?? taskFileName(branch));
  return viaServer(server, file, async (temporary) => {
    const report = await engine.request("task.export", { ...params, task, file: temporary });
    const copied = await server.run(`cat ${quote(temporary)}`);
    if (copied.code !== 0 || copied.output.length < report.bytes) throw server.failure(copied);
    // Whatever the shell's start-up files print comes first.
    await placeTaskFile(file, copied.output.subarray(-report.bytes), params.overwrite ?? false);
    return { ...report, file };
  });
}

export async function importFromHere(
  engine: Client,
  server: Server,
  cwd: string,
  params: Params<"task.import">,
): Promise<Results["task.import"]> {
  const file = path.resolve(cwd, params.file);
  const found = await stat(file).catch((error: unknown) => {
    throw new UsageError(`Cannot read ${file}: ${messageOf(error).replace(/, \w+ '.*/s, "")}.`);
  });
  if (!found.isFile() || found.size > MAX_MEGABYTES * 2 ** 20)
    throw new UsageError(`${file} is not a task file of at most ${MAX_MEGABYTES} MB.`);
  return viaServer(server, file, async (temporary) => {
    const copied = await server.run(`cat > ${quote(temporary)}`, createReadStream(file));
    if (copied.code !== 0) throw server.failure(copied);
    return engine.request("task.import", { ...params, file: temporary });
  });
}

/**
 * The engine reads and writes a task file on its own machine, so the file goes through a temporary folder there.
 * Failures name the person's `file`, and not the temporary one.
 */
async function viaServer<Result>(
  server: Server,
  file: string,
  use: (temporary: string) => Promise<Result>,
): Promise<Result> {
  const folder = `/tmp/pitwall-${randomUUID()}`;
  const temporary = `${folder}/task.json`;
  const made = await server.run(`mkdir -m 700 ${folder}`);
  if (made.code !== 0) throw server.failure(made);
  try {
    return await use(temporary);
  } catch (error) {
    throw error instanceof Failure
      ? new Failure(
          error.message.replaceAll(temporary, () => file),
          error.kind,
        )
      : error;
  } finally {
    await server.run(`rm -r ${folder}`);
  }
}
