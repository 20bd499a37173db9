import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { Socket } from "node:net";
import type { Readable } from "node:stream";
import { quote } from "../../../sandbox/quote.ts";

// Node starts a program by forking itself, which stops the whole engine for milliseconds, and a task runs git
// dozens of times. So small shells that stay around do the forking.

const MOST_SHELLS = 64;
const LONGEST_INPUT = 32_000;
const IDLE_MS = 30_000;

export interface Launch {
  command: string[];
  input: string;
  /** On top of the variables of this process. */
  env: Record<string, string | undefined>;
  /** Paths that take the place of standard input or output. */
  files?: { input?: string; output?: string };
}

export interface Launched {
  exitCode: number;
  stdout: Buffer;
  stderr: Buffer;
}

const idle = new Map<ChildProcessWithoutNullStreams, { inherited: string; retirement: NodeJS.Timeout }>();

/** A shell cannot carry a NUL or a descriptor, nor set a variable of just any name. */
export function canLaunch({ command, input, env, files }: Launch): boolean {
  return (
    (input.length <= LONGEST_INPUT || files !== undefined) &&
    [input, ...command, ...Object.values(env)].every((text) => !text?.includes("\0")) &&
    Object.keys(env).every((name) => /^[A-Z][A-Z\d_]*$/.test(name))
  );
}

export async function launch({ command, input, env, files }: Launch): Promise<Launched> {
  const inherited = JSON.stringify(process.env);
  const shell = takeIdle(inherited) ?? startShell();
  const end = randomUUID();
  const variables = Object.entries(env).map(([name, value]) =>
    value === undefined ? `unset ${name};` : `export ${name}=${quote(value)};`,
  );
  const redirections = [files?.input && `<${quote(files.input)}`, files?.output && `>${quote(files.output)}`];
  const run = `(${variables.join(" ")} exec ${[...command.map(quote), ...redirections].join(" ")})`;
  const fed = input === "" ? `${run} </dev/null` : `printf %s ${quote(input)} 2>/dev/null | ${run}`;
  shell.stdin.write(`${fed}; printf %03d${end} $?; printf ${end} >&2\n`);
  const [stdout, stderr] = await Promise.all([readUpTo(end, shell.stdout), readUpTo(end, shell.stderr)]);
  rest(shell, inherited);
  return { exitCode: Number(stdout.subarray(-3).toString()), stdout: stdout.subarray(0, -3), stderr };
}

function startShell(): ChildProcessWithoutNullStreams {
  const shell = spawn("/bin/sh", { cwd: "/" });
  // A shell that fails closes its output, which is how a reader hears of it.
  for (const part of [shell, shell.stdin]) part.on("error", () => undefined);
  shell.once("exit", () => idle.delete(shell)).unref();
  return shell;
}

function takeIdle(inherited: string): ChildProcessWithoutNullStreams | undefined {
  for (const [shell, resting] of idle) {
    if (resting.inherited !== inherited) continue;
    clearTimeout(resting.retirement);
    idle.delete(shell);
    return shell;
  }
  return undefined;
}

function rest(shell: ChildProcessWithoutNullStreams, inherited: string): void {
  const retire = (): void => {
    idle.delete(shell);
    shell.stdin.end();
  };
  if (idle.size >= MOST_SHELLS) retire();
  else idle.set(shell, { inherited, retirement: setTimeout(retire, IDLE_MS).unref() });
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
