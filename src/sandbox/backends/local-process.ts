import { type ChildProcess, spawn, type StdioOptions } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import path from "node:path";
import { text } from "node:stream/consumers";
import type { Host } from "../backend.ts";
import { SandboxError } from "../sandbox.ts";

export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

const BRIEF_RUN_TIMEOUT_MS = 20_000;

/** node-pty's descriptors are not closed on exec, so every child would hold every agent's terminal. */
const CLOSE_FROM = `
for fd in /dev/fd/*; do fd=\${fd##*/}; ((fd >= $1)) && eval "exec $fd>&-"; done
shift
exec "$@"`;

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

/** Tries a command out. */
export async function runBriefly(
  host: Host,
  command: string[],
  env: Record<string, string>,
): Promise<{ ok: boolean; output: string; complaint: string }> {
  const child = spawnClean(host, command, { stdio: ["ignore", "pipe", "pipe"], env, cwd: "/" });
  const timer = setTimeout(() => child.kill("SIGKILL"), BRIEF_RUN_TIMEOUT_MS);
  const [output, complaint] = await Promise.all([textOf(child.stdout), complaintOf(child), ended(child)]);
  clearTimeout(timer);
  return { ok: child.exitCode === 0, output, complaint };
}

export async function complaintOf({ stderr }: ChildProcess): Promise<string> {
  return (await textOf(stderr)).trim() || "it gave no reason";
}

async function textOf(stream: ChildProcess["stdout"]): Promise<string> {
  return stream ? text(stream).catch(() => "") : "";
}
