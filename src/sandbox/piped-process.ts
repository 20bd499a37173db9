// Long-lived programs, such as MCP servers and hosted agents, that are used through their standard input and output.
import { randomBytes, randomInt } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { Duplex, type Readable, type Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { MARKS_FOLDER, RAISE_OOM_SCORE } from "./backend.ts";
import { ended, spawnClean } from "./backends/local-process.ts";
import { sandboxGone } from "./channels.ts";
import { type Sandbox, SandboxError } from "./sandbox.ts";

const KEPT_ERROR_BYTES = 2000;
const GRACE_MS = 2000;
const CONNECT_MS = 30_000;
/** Below the ports that the kernel hands out. */
const PORTS = [20_000, 32_000] as const;
const PORT_TRIES = 5;
/** All of one length, and far from any other limit that a process has. marked.bash says what they are for. */
const MARKS = [10 ** 13, 10 ** 14] as const;

/**
 * Connects three times: for input and output, for errors, and for the exit status. Each connection starts with the
 * token, since others can reach the port too. That and the variables come as input, so that they never show in a
 * process list. With job control the program gets a process group of its own, and so outlives this script.
 * Perl sets TCP_NODELAY, without which the second of two short lines would wait 40 ms.
 */
const LAUNCH = `
  port=$1 mark=$2; shift 2
  IFS= read -rd '' token; mapfile -td '' variables
  mkdir -p "$HOME/${MARKS_FOLDER}" && : >"$HOME/${MARKS_FOLDER}/$mark" || exit
  for fd in 3 4 5; do eval "exec $fd<>/dev/tcp/127.0.0.1/$port" && printf %s "$token$fd" >&$fd || exit; done
  perl -e 'setsockopt STDIN, 6, 1, 1' <&3 2>/dev/null
  PATH=\${PITWALL_WORKSPACE_BIN:+$PWD/$PITWALL_WORKSPACE_BIN:}$PATH
  [[ $PITWALL_JAVA_OPTIONS && ! $PITWALL_JDK_LINKED ]] && export JAVA_TOOL_OPTIONS="$PITWALL_JAVA_OPTIONS $JAVA_TOOL_OPTIONS"
  run() {
    ${RAISE_OOM_SCORE}
    { ulimit -Sx "$mark"; [[ $PITWALL_AGENT_ULIMIT ]] && ulimit $PITWALL_AGENT_ULIMIT; } 2>/dev/null
    unset PITWALL_AGENT_ULIMIT
    for pair in "\${variables[@]}" "PITWALL_PROGRAM=$mark"; do export "$pair"; done
    exec -- "$@"
  }
  set -m
  (
    trap : TERM; set -m
    run "$@" <&3 >&3 2>&4 3>&- 4>&- 5>&- &
    until wait $!; status=$?; ! kill -0 $!; do :; done
    echo $status >&5
  ) </dev/null >/dev/null 2>&1 &`;

export interface PipedProcess {
  stream: Duplex;
  /** The end of its standard error. */
  errorOutput(): Promise<string>;
  /** Safe to call twice, and never rejects. */
  stop(): Promise<void>;
}

export interface SandboxProgram extends PipedProcess {
  /**
   * Its status as a shell gives it, where 137 is a kill. Null if it was stopped, or the sandbox went first. `stream`
   * may stay open after this, held by something that the program started.
   */
  exited: Promise<number | null>;
}

export interface Listener {
  port: number;
  /** Also ends the connections that are open. */
  close(): void;
}

/** Starts in the workspace's root, with the shell's variables. Stopping ends all that it has started. */
export async function startInSandbox(
  sandbox: Sandbox,
  command: string[],
  env: Record<string, string>,
): Promise<SandboxProgram> {
  const token = randomBytes(16).toString("hex");
  const fields = [token, ...Object.entries(env).map((pair) => pair.join("="))];
  if (fields.some((field) => field.includes("\0")))
    throw new SandboxError("A variable for the sandbox cannot contain a NUL character.");
  const { listener, arrivals } = await expectConnections(sandbox, token);
  const mark = randomInt(...MARKS);
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> =>
    (stopped ??= sandbox
      .endMarked(mark)
      .catch(() => undefined)
      .then(() => listener.close()));

  try {
    const launched = await sandbox.control.run(LAUNCH, {
      args: [String(listener.port), String(mark), ...command],
      input: Buffer.from(`${fields.join("\0")}\0`),
    });
    if (launched.exitCode !== 0) throw new SandboxError(launched.stderr.trim());
    const [stream, stderr, status] = await arrivals();
    const [errors, reported] = [tailOf(stderr), tailOf(status)];
    return {
      stream,
      exited: finished(status, { writable: false })
        .catch(() => undefined)
        .then(() => (!stopped && /^\d+$/.test(reported()) ? Number(reported()) : null)),
      async errorOutput() {
        if (!status.readable || !stream.readable) await withinGrace(finished(stderr, { writable: false }));
        return errors();
      },
      stop() {
        stream.destroy();
        return stop();
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Waits for the three connections of LAUNCH, and turns all others away. */
async function expectConnections(
  sandbox: Sandbox,
  token: string,
): Promise<{ listener: Listener; arrivals: () => Promise<[Duplex, Duplex, Duplex]> }> {
  const expected = new Map<string, (connection: Duplex) => void>();
  const arrival = (fd: number): Promise<Duplex> => new Promise((take) => expected.set(`${token}${fd}`, take));
  const all = Promise.all([arrival(3), arrival(4), arrival(5)]);
  const listener = await listenInSandbox(sandbox, (connection) => {
    void firstBytes(connection, token.length + 1).then((greeting) => {
      const take = expected.get(greeting);
      if (take && expected.delete(greeting)) take(connection);
      else connection.destroy();
    });
  });
  const arrivals = (): typeof all =>
    Promise.race([
      all,
      sandbox.closed.then(() => Promise.reject(sandboxGone())),
      sleep(CONNECT_MS, undefined, { ref: false }).then(() => {
        throw new SandboxError("The sandbox's relay did not answer.");
      }),
    ]);
  return { listener, arrivals };
}

/** Listens on a free port of the sandbox's loopback, until it is closed or the sandbox stops. */
export async function listenInSandbox(
  sandbox: Sandbox,
  onConnection: (connection: Duplex) => void,
): Promise<Listener> {
  const open = new Set<Duplex>();
  let isClosed = false;
  const accept = (connection: Duplex): void => {
    connection.on("error", () => undefined);
    if (isClosed) return void connection.destroy();
    open.add(connection.once("close", () => open.delete(connection)));
    onConnection(connection);
  };
  const listener = await (sandbox.isHost ? listenOnHost(accept) : listenThroughTunnel(sandbox, accept));
  const close = (): void => {
    isClosed = true;
    listener.close();
    for (const connection of open) connection.destroy();
  };
  void sandbox.closed.then(close);
  return { port: listener.port, close };
}

async function listenOnHost(accept: (connection: Duplex) => void): Promise<Listener> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, accept).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { port: (server.address() as AddressInfo).port, close: () => void server.close() };
}

async function listenThroughTunnel(
  sandbox: Sandbox,
  accept: (connection: Duplex) => void,
): Promise<Listener> {
  const tunnel = await sandbox.tunnel;
  for (let tries = 1; ; tries++) {
    const port = randomInt(...PORTS);
    try {
      await tunnel.listen(port, accept);
      // The relay keeps the port until the sandbox stops.
      return { port, close: () => undefined };
    } catch (error) {
      if (tries === PORT_TRIES) throw error;
    }
  }
}

/** Outside every sandbox, with these variables and no others. Its input closes if the engine dies. */
export function startOnHost(command: string[], env: Record<string, string>, cwd: string): PipedProcess {
  const child = spawnClean({ env }, command, { stdio: ["pipe", "pipe", "pipe"], env, cwd });
  const [writable, readable, stderr] = child.stdio as unknown as [Writable, Readable, Readable];
  const errors = tailOf(stderr);
  let failure = "";
  child.once("error", ({ message }) => (failure = message));
  const exited = ended(child);
  const stream = Duplex.from({ readable, writable }).on("error", () => undefined);
  const stop = async (): Promise<void> => {
    stream.destroy();
    for (const signal of ["SIGTERM", "SIGKILL"]) {
      try {
        if (child.pid) process.kill(-child.pid, signal);
      } catch {
        return;
      }
      await withinGrace(exited);
    }
  };
  let stopped: Promise<void> | undefined;
  return {
    stream,
    errorOutput: () => withinGrace(finished(stderr)).then(() => errors() + failure),
    stop: () => (stopped ??= stop()),
  };
}

/** Leaves the rest unread. Never resolves if none come. */
function firstBytes(stream: Readable, count: number): Promise<string> {
  return new Promise((resolve) => {
    stream.on("readable", function read() {
      const bytes = stream.read(count) as Buffer | null;
      if (!bytes) return;
      stream.off("readable", read);
      // A stream takes a tick to notice that nobody listens for this any more.
      setImmediate(resolve, bytes.toString("latin1"));
    });
  });
}

/** Reads the stream from now on. The function gives the end of what has come. */
function tailOf(stream: Readable): () => string {
  let tail = "";
  stream.setEncoding("utf8").on("data", (text: string) => (tail = (tail + text).slice(-KEPT_ERROR_BYTES)));
  return () => tail.trim();
}

function withinGrace(event: Promise<unknown>): Promise<unknown> {
  return Promise.race([event, sleep(GRACE_MS, undefined, { ref: false })]).catch(() => undefined);
}
