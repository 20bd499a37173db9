import { addAbortListener } from "node:events";
import { finished, pipeline } from "node:stream";
import type { Backend, Enclosure, StartOptions } from "./backend.ts";
import { ControlChannel } from "./channels/control.ts";
import { SideChannel } from "./channels/side.ts";
import { openTunnel } from "./network/tunnel.ts";
import type { Tunnel } from "./network/tunnel-types.ts";
import { Gauge } from "./quotas/gauge.ts";
import { type QuotaWatch, watchQuotas } from "./quotas/watch.ts";
import { type Sandbox, SandboxError } from "./sandbox.ts";
import { SharedShell } from "./shell/shared-shell.ts";
import { ShellTerminal } from "./shell/shell-terminal.ts";
import type { SandboxSpec } from "./spec.ts";

const START_TIMEOUT_MS = 60_000;

const DEFAULT_ENV = {
  TERM: "xterm-256color",
  LANG: "C.UTF-8",
  PAGER: "cat",
  GIT_PAGER: "cat",
  GIT_TERMINAL_PROMPT: "0",
};

/** Starts a sandbox and waits for its shell's first prompt. Aborting rejects with the signal's reason. */
export async function openSandbox(
  backend: Backend,
  spec: SandboxSpec,
  options: StartOptions,
): Promise<Sandbox> {
  options.signal?.throwIfAborted();
  const enclosure = await backend.start({ ...spec, env: { ...DEFAULT_ENV, ...spec.env } }, options);
  const stop = (): void => void enclosure.stop();
  // A sandbox that has lost one of these streams is of no use.
  for (const stream of [enclosure.terminal.stream, enclosure.gauge, ...enclosure.pipes]) {
    finished(stream, { writable: false }, stop);
  }

  const deadline = AbortSignal.timeout(START_TIMEOUT_MS);
  const watches = [deadline, options.signal].map((signal) => signal && addAbortListener(signal, stop));
  try {
    const tunnel = enclosure.relay().then(openTunnel);
    // Only those who need the network hear that there is none.
    const relayed = tunnel.catch(() => undefined);
    const gauge = new Gauge(enclosure.gauge, backend.limits.processes.enforced ? spec.processes : 0);
    // Each of pitwall's programs answers first. One that came later could fall to a first command's
    // `pkill bash`, or take the last process that the command has left for the shell.
    const [furnished] = await Promise.all([
      furnish(enclosure),
      gauge.memoryKills(),
      enclosure.relayIsApart ? undefined : relayed,
    ]);
    for (const port of enclosure.forwards) await forward(await tunnel, port);
    options.signal?.throwIfAborted();
    deadline.throwIfAborted();
    return { ...furnished, ...watchQuotas(gauge, spec, backend.limits), tunnel };
  } catch (error) {
    await enclosure.stop();
    options.signal?.throwIfAborted();
    throw deadline.aborted ? new SandboxError("The sandbox's shell did not start within a minute.") : error;
  } finally {
    for (const watch of watches) watch?.[Symbol.dispose]();
  }
}

async function furnish(enclosure: Enclosure): Promise<Omit<Sandbox, "tunnel" | keyof QuotaWatch>> {
  const { TerminalScreen } = await import("./screen/terminal-screen.ts");
  const side = await SideChannel.open(enclosure);
  const screen = new TerminalScreen();
  const terminal = new ShellTerminal(enclosure, side, screen);
  const control = new ControlChannel(enclosure, side);
  await Promise.all([terminal.start(), control.run(":")]);
  return {
    shell: new SharedShell(terminal),
    screen,
    control,
    closed: enclosure.closed,
    stop: () => enclosure.stop(),
  };
}

function forward(tunnel: Tunnel, { published, target }: Enclosure["forwards"][number]): Promise<void> {
  return tunnel.listen(published, (client) => {
    tunnel.connect(target).then(
      (service) => pipeline(client, service, client, () => undefined),
      () => client.destroy(),
    );
  });
}
