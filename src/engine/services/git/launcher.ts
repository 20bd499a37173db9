// A pool of shells that start git. `spawn` forks Node, which blocks the engine for milliseconds, and a task runs
// git dozens of times.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { Socket } from "node:net";
import type { Readable } from "node:stream";
import { quote } from "../../../sandbox/quote.ts";

/** With more agents than this, a command waits for a shell: starting one for each would cost by their number. */
const MAX_BUSY_SHELLS = 64;
const MAX_INPUT_LENGTH = 32_000;
const IDLE_MS = 30_000;

const idle = new Map<ChildProcessWithoutNullStreams, { inherited: string; timer: NodeJS.Timeout }>();
const waiting: (() => void)[] = [];
let busy = 0;

export interface Launch {
  command: string[];
  input: string;
  /** Added to this process's environment. */
  env: Record<string, string | undefined>;
  /** Files to use as standard input or output. */
  files?: { input?: string; output?: string };
}

interface Launched {
  exitCode: number;
  stdout: Buffer;
  stderr: Buffer;
}

/** A shell cannot pass on a NUL, or set a variable whose name is not an identifier. */
export function canLaunch({ command, input, env, files }: Launch): boolean {
  return (
    (input.length <= MAX_INPUT_LENGTH || files !== undefined) &&
    [input, ...command, ...Object.values(env)].every((text) => !text?.includes("\0")) &&
    Object.keys(env).every((name) => /^[A-Z][A-Z\d_]*$/.test(name))
  );
}

export async function launch(request: Launch): Promise<Launched> {
  if (busy < MAX_BUSY_SHELLS) busy++;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  try {
    return await runInShell(request);
  } finally {
    const next = waiting.shift();
    if (next) next();
    else busy--;
  }
}

async function runInShell({ command, input, env, files }: Launch): Promise<Launched> {
  const inherited = JSON.stringify(process.env);
  const shell = takeIdle(inherited) ?? startShell();
  const end = randomUUID();
  const variables = Object.entries(env).map(([name, value]) =>
    value === undefined ? `unset ${name};` : `export ${name}=${quote(value)};`,
  );
  const redirections = [files?.input && `<${quote(files.input)}`, files?.output && `>${quote(files.output)}`];
  const run = `(${variables.join(" ")} exec ${[...command.map(quote), ...redirections].join(" ")})`;
  const line = input === "" ? `${run} </dev/null` : `printf %s ${quote(input)} 2>/dev/null | ${run}`;
  shell.stdin.write(`${line}; printf %03d${end} $?; printf ${end} >&2\n`);
  const [stdout, stderr] = await Promise.all([readUpTo(end, shell.stdout), readUpTo(end, shell.stderr)]);
  release(shell, inherited);
  return { exitCode: Number(stdout.subarray(-3).toString()), stdout: stdout.subarray(0, -3), stderr };
}

function startShell(): ChildProcessWithoutNullStreams {
  const shell = spawn("/bin/sh", { cwd: "/" });
  // A failed shell closes its output, and `readUpTo` reports that.
  for (const part of [shell, shell.stdin]) part.on("error", () => undefined);
  shell.once("exit", () => idle.delete(shell)).unref();
  return shell;
}

function takeIdle(inherited: string): ChildProcessWithoutNullStreams | undefined {
  for (const [shell, entry] of idle) {
    if (entry.inherited !== inherited) continue;
    clearTimeout(entry.timer);
    idle.delete(shell);
    return shell;
  }
  return undefined;
}

function release(shell: ChildProcessWithoutNullStreams, inherited: string): void {
  const close = (): void => {
    idle.delete(shell);
    shell.stdin.end();
  };
  idle.set(shell, { inherited, timer: setTimeout(close, IDLE_MS).unref() });
}

/** The stream keeps this process alive only while it is read. */
function readUpTo(end: string, stream: Readable): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (!(stream instanceof Socket)) throw new Error("the shell that starts it has no pipe");
    const chunks: Buffer[] = [];
    let tail = Buffer.alloc(0);
    const lost = (): void => reject(new Error("the shell that starts it has ended"));
    const take = (chunk: Buffer): void => {
      chunks.push(chunk);
      tail = Buffer.concat([tail.subarray(-end.length), chunk]);
      if (!tail.includes(end)) return;
      stream.off("data", take).off("close", lost).unref();
      const all = Buffer.concat(chunks);
      resolve(all.subarray(0, all.lastIndexOf(end)));
    };
    stream.on("data", take).once("close", lost).ref();
  });
}
