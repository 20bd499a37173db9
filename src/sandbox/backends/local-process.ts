// Starts programs and pseudo-terminals on this machine.
import { type ChildProcess, spawn, type StdioOptions } from "node:child_process";
import { accessSync, closeSync, constants, openSync, statSync, writeSync } from "node:fs";
import path from "node:path";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { ReadStream } from "node:tty";
import { type Host, DETACHED_SIZE, type Terminal } from "../backend.ts";
import { SandboxError } from "../sandbox.ts";

export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

const BRIEF_RUN_TIMEOUT_MS = 20_000;

/** node-pty's descriptors are not closed on exec, so every child would hold every agent's terminal. */
const CLOSE_FROM = `
for fd in /dev/fd/*; do fd=\${fd##*/}; ((fd >= $1)) && eval "exec $fd>&-"; done
shift
exec "$@"`;

const RETRY_WRITE_MS = 5;

/** node-pty's own wrappers cannot give a child a terminal and pipes together. */
interface NativePty {
  open(cols: number, rows: number): { master: number; slave: number; pty: string };
  resize(fd: number, cols: number, rows: number): void;
}

export function findProgram(name: string, host: Pick<Host, "env">): string | undefined {
  return (host.env.PATH ?? SYSTEM_PATH)
    .split(":")
    .filter((folder) => path.isAbsolute(folder))
    .map((folder) => path.join(folder, name))
    .find(isProgram);
}

export function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Starts a program in a session of its own, with the given descriptors and variables and no others. */
export function spawnClean(
  host: Pick<Host, "env">,
  command: string[],
  options: { stdio: Extract<StdioOptions, unknown[]>; env: Record<string, string>; cwd: string },
): ChildProcess {
  const bash = findProgram("bash", host) ?? findProgram("bash", { ...host, env: {} });
  if (!bash) throw new SandboxError("bash is not on PATH. Install it and try again.");
  const args = ["--norc", "-c", CLOSE_FROM, "bash", String(options.stdio.length), ...command];
  const child = spawn(bash, args, { ...options, detached: true });
  // A broken pipe only means that the child has ended, which `ended` reports.
  for (const stream of child.stdio) stream?.on("error", () => undefined);
  return child;
}

export function ended(child: ChildProcess): Promise<void> {
  return new Promise((resolve) => child.once("exit", () => resolve()).once("error", () => resolve()));
}

/** Runs a short command, with a timeout. */
export async function runShortCommand(
  host: Host,
  command: string[],
  env: Record<string, string>,
): Promise<{ ok: boolean; output: string; errorOutput: string }> {
  const child = spawnClean(host, command, { stdio: ["ignore", "pipe", "pipe"], env, cwd: "/" });
  const timer = setTimeout(() => child.kill("SIGKILL"), BRIEF_RUN_TIMEOUT_MS);
  const [output, errorOutput] = await Promise.all([textOf(child.stdout), errorOutputOf(child), ended(child)]);
  clearTimeout(timer);
  return { ok: child.exitCode === 0, output, errorOutput };
}

export async function errorOutputOf({ stderr }: ChildProcess): Promise<string> {
  return (await textOf(stderr)).trim() || "it gave no reason";
}

/** Opens a pseudo-terminal and hands its far end to `start`, as a descriptor for a child process. */
export async function openLocalTerminal<T>(start: (fd: number) => Promise<T> | T): Promise<[Terminal, T]> {
  const { native } = (await import("node-pty")) as unknown as { native: NativePty };
  const { master, slave, pty } = native.open(DETACHED_SIZE.cols, DETACHED_SIZE.rows);
  const stream = masterStream(master);
  const terminal: Terminal = {
    stream,
    resize({ cols, rows }) {
      if (!stream.destroyed) native.resize(master, cols, rows);
      return Promise.resolve();
    },
  };
  // Opened anew because node-pty's descriptor does not block, which programs do not expect.
  const fd = openSync(pty, constants.O_RDWR | constants.O_NOCTTY);
  closeSync(slave);
  try {
    return [terminal, await start(fd)];
  } catch (error) {
    stream.destroy();
    throw error;
  } finally {
    closeSync(fd);
  }
}

async function textOf(stream: ChildProcess["stdout"]): Promise<string> {
  return stream ? text(stream).catch(() => "") : "";
}

function masterStream(fd: number): Duplex {
  const reader = new ReadStream(fd);
  // Node's own terminal streams would block the whole engine while a program does not read its input.
  const write = (bytes: Buffer, done: (error?: Error) => void): void => {
    let written = 0;
    try {
      if (reader.destroyed) return done();
      written = writeSync(fd, bytes);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") return done(error as Error);
    }
    if (written === bytes.length) done();
    else setTimeout(write, RETRY_WRITE_MS, bytes.subarray(written), done);
  };
  const stream = new Duplex({
    read: () => reader.resume(),
    write: (bytes: Buffer, _encoding, done) => write(bytes, done),
    destroy(error, done) {
      reader.destroy();
      done(error);
    },
  });
  reader.on("data", (bytes) => stream.push(bytes) || reader.pause());
  // Reading fails with EIO once the last process has closed the terminal.
  for (const event of ["error", "close"]) reader.on(event, () => stream.destroy());
  return stream.on("error", () => undefined);
}
