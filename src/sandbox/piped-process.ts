// Long-lived programs, such as MCP servers, that are used through their standard input and output.
import { randomInt } from "node:crypto";
import { Duplex, type Readable, type Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { ended, spawnClean } from "./backends/local-process.ts";
import { type Sandbox, SandboxError, type Tunnel } from "./sandbox.ts";

const KEPT_ERROR_BYTES = 2000;
const GRACE_MS = 2000;
const CONNECT_MS = 30_000;
/** Below the ports that the kernel hands out. */
const PORTS = [20_000, 32_000] as const;
const PORT_TRIES = 5;

// With job control it gets a process group of its own, and so outlives this script.
// Variables come as input, so that they never show in a process list.
const LAUNCH = `
  port=$1; shift
  mkdir -p "$HOME/.pitwall/errors" && exec 3<>"/dev/tcp/127.0.0.1/$port" || exit
  errors=$HOME/.pitwall/errors/$port
  mapfile -td '' variables
  [[ $PITWALL_JAVA_OPTIONS && ! $PITWALL_JDK_LINKED ]] && export JAVA_TOOL_OPTIONS="$PITWALL_JAVA_OPTIONS $JAVA_TOOL_OPTIONS"
  set -m
  (for pair in "\${variables[@]}"; do export "$pair"; done; exec -- "$@") <&3 >&3 2>"$errors" 3>&- &
  echo $!`;

export interface PipedProcess {
  stream: Duplex;
  /** The end of its standard error. */
  errorOutput(): Promise<string>;
  /** Safe to call twice, and never rejects. */
  stop(): Promise<void>;
}

/** Starts in the workspace's root. Its streams travel through the tunnel, so every backend that isolates has this. */
export async function startInSandbox(
  { tunnel, control }: Sandbox,
  command: string[],
  env: Record<string, string>,
): Promise<PipedProcess> {
  const { port, connection } = await listenOnce(await tunnel);
  const input = Buffer.from(
    Object.entries(env)
      .map(([name, value]) => `${name}=${value}\0`)
      .join(""),
  );
  const launched = await control.run(LAUNCH, { args: [String(port), ...command], input });
  if (launched.exitCode !== 0) throw new SandboxError(launched.stderr.trim());
  const stream = await connection();
  const runScript = (script: string, argument: string): Promise<string> =>
    control.run(script, { args: [argument] }).then(
      ({ stdout }) => stdout.toString().trim(),
      () => "",
    );
  let stopped: Promise<unknown> | undefined;
  return {
    stream,
    errorOutput: () => runScript(`tail -c ${KEPT_ERROR_BYTES} "$HOME/.pitwall/errors/$1"`, String(port)),
    async stop() {
      stream.destroy();
      await (stopped ??= runScript(`(($1 > 1)) && kill -KILL -- "-$1"`, launched.stdout.toString().trim()));
    },
  };
}

/** Outside every sandbox, with these variables and no others. Its input closes if the engine dies. */
export function startOnHost(command: string[], env: Record<string, string>, cwd: string): PipedProcess {
  const child = spawnClean({ env }, command, { stdio: ["pipe", "pipe", "pipe"], env, cwd });
  const [writable, readable, stderr] = child.stdio as unknown as [Writable, Readable, Readable];
  let errors = "";
  stderr
    .setEncoding("utf8")
    .on("data", (text: string) => (errors = (errors + text).slice(-KEPT_ERROR_BYTES)));
  child.once("error", ({ message }) => (errors += message));
  const exited = ended(child);
  const withinGrace = (event: Promise<unknown>): Promise<unknown> =>
    Promise.race([event, sleep(GRACE_MS, undefined, { ref: false })]).catch(() => undefined);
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
    errorOutput: () => withinGrace(finished(stderr)).then(() => errors.trim()),
    stop: () => (stopped ??= stop()),
  };
}

async function listenOnce(tunnel: Tunnel): Promise<{ port: number; connection: () => Promise<Duplex> }> {
  for (let tries = 1; ; tries++) {
    const port = randomInt(...PORTS);
    let take: ((stream: Duplex) => void) | undefined;
    const first = new Promise<Duplex>((resolve) => (take = resolve));
    const timeout = (): Promise<never> =>
      sleep(CONNECT_MS, undefined, { ref: false }).then(() => {
        throw new SandboxError("The sandbox's relay did not answer.");
      });
    try {
      await tunnel.listen(port, (stream) => {
        stream.on("error", () => undefined);
        if (take) take(stream);
        else stream.destroy();
        take = undefined;
      });
      return { port, connection: () => Promise.race([first, timeout()]) };
    } catch (error) {
      if (tries === PORT_TRIES) throw error;
    }
  }
}
