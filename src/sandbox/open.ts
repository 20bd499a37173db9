import { addAbortListener } from "node:events";
import { finished, pipeline } from "node:stream";
import type { Backend, SandboxProcesses, SandboxSpec, StartOptions } from "./backend.ts";
import { ControlChannel, SideChannel } from "./channels.ts";
import { UsageMeter, type QuotaWatch, watchQuotas } from "./quotas.ts";
import { type Control, type Sandbox, SandboxError, type Tunnel } from "./sandbox.ts";
import { SecondTerminal } from "./shell/second-terminal.ts";
import { SharedShell } from "./shell/shared-shell.ts";
import { ShellTerminal } from "./shell/terminal.ts";
import { openTunnel } from "./tunnel.ts";
import { isOlder, numbersOf } from "./versions.ts";

const START_TIMEOUT_MS = 60_000;
/** Inside a sandbox, for `git init --object-format`. The engine itself needs a newer one. */
const OLDEST_GIT = "2.27";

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
  const processes = await backend.start({ ...spec, env: { ...DEFAULT_ENV, ...spec.env } }, options);
  const stop = (): void => void processes.stop();
  // A sandbox that has lost one of these streams is of no use.
  for (const stream of [processes.terminal.stream, processes.meter, ...processes.pipes]) {
    finished(stream, { writable: false }, stop);
  }

  const deadline = AbortSignal.timeout(START_TIMEOUT_MS);
  const watches = [deadline, options.signal].map((signal) => signal && addAbortListener(signal, stop));
  try {
    const tunnel = processes.relay().then(openTunnel);
    // A missing network is an error only for those who await `tunnel`.
    const tunnelSettled = tunnel.catch(() => undefined);
    const meter = new UsageMeter(processes.meter, backend.limits.processes.enforced ? spec.processes : 0);
    // All of pitwall's programs must be running before the first command, which could otherwise kill one that is
    // starting (`pkill bash`) or use up the process limit.
    const [{ side, ...parts }, meterId] = await Promise.all([
      openShellAndChannels(processes),
      meter.processId(),
      processes.hasRelayContainer ? undefined : tunnelSettled,
    ]);
    for (const port of processes.forwards) await forward(await tunnel, port);
    // Without a sandbox, anything on the machine can change the files.
    const hasOnlyOwn = parts.isHost ? null : await watchProcesses(side, meterId);
    // A command that waits in one of bash's builtins has no process of its own.
    const isQuiet = async (): Promise<boolean> => !parts.shell.dialogue && (await hasOnlyOwn?.()) === true;
    options.signal?.throwIfAborted();
    deadline.throwIfAborted();
    return { ...parts, ...watchQuotas(meter, spec, backend.limits), tunnel, isQuiet };
  } catch (error) {
    await processes.stop();
    options.signal?.throwIfAborted();
    throw deadline.aborted ? new SandboxError("The sandbox's shell did not start within a minute.") : error;
  } finally {
    for (const watch of watches) watch?.[Symbol.dispose]();
  }
}

async function openShellAndChannels(
  processes: SandboxProcesses,
): Promise<Omit<Sandbox, "tunnel" | "isQuiet" | keyof QuotaWatch> & { side: SideChannel }> {
  const { TerminalScreen } = await import("./screen.ts");
  const side = await SideChannel.open(processes);
  const screen = new TerminalScreen();
  const terminal = new ShellTerminal(processes, side, screen);
  const control = new ControlChannel(processes, side);
  const second = new SecondTerminal(processes, side, control);
  await Promise.all([terminal.start(), checkSandboxGit(control)]);
  return {
    side,
    shell: new SharedShell(terminal),
    openSecondShell: (options) => second.openShell(options),
    screen,
    control,
    isHost: processes.isHost ?? false,
    showProgram: processes.showProgram,
    endMarked: (mark) => side.endMarked(mark),
    closed: processes.closed,
    stop: () => processes.stop(),
  };
}

/** Call it before the first command. Of what runs by then, only the meter starts programs by itself. */
async function watchProcesses(side: SideChannel, meter: number): Promise<() => Promise<boolean>> {
  const own = new Set((await side.listProcesses()).map(({ pid }) => pid));
  return async () => {
    const running = await side.listProcesses();
    return own.has(meter) && running.every(({ pid, parent }) => own.has(pid) || parent === meter);
  };
}

/** An image's git can only be asked once its sandbox runs. */
async function checkSandboxGit(control: Control): Promise<void> {
  const version = (await control.run("git version")).stdout.toString().trim();
  if (!isOlder(version, OLDEST_GIT)) return;
  throw new SandboxError(
    `The sandbox has git ${numbersOf(version).join(".")}. Use an image with git ${OLDEST_GIT} or later, such as one on Debian 11 or Ubuntu 22.04.`,
  );
}

function forward(tunnel: Tunnel, { published, target }: SandboxProcesses["forwards"][number]): Promise<void> {
  return tunnel.listen(published, (client) => {
    tunnel.connect(target).then(
      (service) => pipeline(client, service, client, () => undefined),
      () => client.destroy(),
    );
  });
}
