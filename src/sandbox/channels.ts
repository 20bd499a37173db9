// The channels to bash programs inside a sandbox: one that runs scripts, and one that manages processes.
import { randomBytes } from "node:crypto";
import { addAbortListener } from "node:events";
import { readFileSync } from "node:fs";
import { addAbortSignal, type Duplex, Readable, type Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { assetPath } from "../assets.ts";
import type { SandboxProcesses } from "./backend.ts";
import { quote } from "./quote.ts";
import {
  type Control,
  type ControlOptions,
  type ControlResult,
  SandboxError,
  SandboxLost,
  type ShellJob,
} from "./sandbox.ts";

const NUL = Buffer.of(0);
const MAX_FIELD_BYTES = 4 * 2 ** 20;

const SCRIPT_TIMEOUT_MS = 60_000;
const DEFAULT_MAX_OUTPUT_BYTES = 16 * 2 ** 20;
/** If the channel stays silent this long after its script was killed, the sandbox is stopped. */
const RECOVERY_MS = 30_000;
const PADDING_BYTES = 2 ** 16;

/** Consumes all input even on a full disk, since any that is left would be read as the next request. */
const SPOOL = 'head -c "$1" | { cat >"$2" || { cat >/dev/null; exit 1; }; }';

const SIDE_TIMEOUT_MS = 60_000;
/** Enough for an agent's program to write out its session. */
const TERM_GRACE_MS = 1000;
const TERM_POLL_MS = 15;

/** Read at start-up, so that an upgrade cannot give a running engine scripts of another version. */
const SCRIPTS = {
  control: readScript("control.bash"),
  side: readScript("reader.bash") + readScript("marked.bash") + readScript("side.bash"),
  marked: readScript("marked.bash"),
  terminal: readScript("terminal.bash"),
  secondTerminal: readScript("second-terminal.bash"),
  hooks: readScript("hooks.bash"),
};

type Outcome = Omit<ControlResult, "stdout">;

export interface Process {
  pid: number;
  parent: number;
  group: number;
  /** The group that has this process's terminal. */
  foreground: number;
  isStopped: boolean;
}

/** A process of the foreground job that waits for the terminal. */
export interface Reader {
  program: string;
  /** It watches the terminal, perhaps among other things, and is not blocked in reading it. */
  polls: boolean;
  /** One of its threads reads, perhaps only to pass the input on over a socket. */
  mayForward: boolean;
  /** Changes whenever the job computes, reads or writes. */
  work: string;
}

type Signal = "INT" | "TERM" | "KILL" | "HUP" | "URG" | "TSTP" | "STOP" | "CONT";

export function sandboxGone(): SandboxError {
  return new SandboxLost("The sandbox has stopped. Its workspace is kept.");
}

/** Requests and replies, as NUL-terminated fields, with a bash program on a pipe. */
export class Channel {
  private readonly chunks: AsyncIterator<Buffer, undefined>;
  private unread: Buffer = Buffer.alloc(0);
  private lastExchange: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly pipe: Duplex,
    program: string,
  ) {
    this.chunks = pipe[Symbol.asyncIterator]() as AsyncIterator<Buffer, undefined>;
    pipe.write(`IFS= read -rd '' program && eval "$program"\n${program}\0`);
  }

  /** Runs one exchange after those before it. */
  exchange<T>(work: () => Promise<T>): Promise<T> {
    const result = this.lastExchange.then(work);
    this.lastExchange = result.catch(() => undefined);
    return result;
  }

  send(...fields: string[]): void {
    this.pipe.write(`${fields.join("\0")}\0`);
  }

  sendBytes(bytes: Buffer): Promise<void> {
    return new Promise((resolve, reject) => {
      this.pipe.write(bytes, (error) => (error ? reject(sandboxGone()) : resolve()));
    });
  }

  async readField(): Promise<string> {
    const parts: Buffer[] = [];
    let size = 0;
    await this.readUntil(NUL, (part) => {
      size += part.length;
      if (size <= MAX_FIELD_BYTES) parts.push(part);
    });
    return Buffer.concat(parts).toString();
  }

  /** Passes on everything before `end`, no faster than `take` accepts it. */
  async readUntil(end: Buffer, take?: (part: Buffer) => Promise<void> | void): Promise<void> {
    for (;;) {
      const found = this.unread.indexOf(end);
      const length = found >= 0 ? found : Math.max(0, this.unread.length - end.length + 1);
      if (length > 0) await take?.(this.unread.subarray(0, length));
      this.unread = this.unread.subarray(found >= 0 ? found + end.length : length);
      if (found >= 0) return;

      const next = await this.chunks.next().catch(() => undefined);
      if (!next?.value) throw sandboxGone();
      this.unread = Buffer.concat([this.unread, next.value]);
    }
  }
}

/** Runs the engine's scripts in the workspace, without a terminal. */
export class ControlChannel implements Control {
  private readonly channel: Channel;
  private readonly spoolFile: string;

  constructor(
    private readonly processes: SandboxProcesses,
    private readonly side: SideChannel,
  ) {
    this.channel = new Channel(processes.pipes[0], loadScript("control", { scratch: processes.scratch }));
    this.spoolFile = `${processes.scratch}/input`;
  }

  async run(script: string, options: ControlOptions = {}): Promise<ControlResult> {
    const words = [script, ...(options.args ?? [])];
    if (words.some((word) => word.includes("\0"))) {
      throw new SandboxError("A path or argument cannot contain a NUL character.");
    }
    return this.channel.exchange(async () => {
      const { input, signal, timeoutMs = SCRIPT_TIMEOUT_MS } = options;
      const failure = new AbortController();
      const timedOut = new SandboxError(`A script in the sandbox took more than ${timeoutMs / 1000} s.`);
      const deadlines = [setDeadline(this.processes, timeoutMs, () => failure.abort(timedOut))];
      addAbortListener(failure.signal, () => {
        deadlines.push(setDeadline(this.processes, RECOVERY_MS, () => void this.processes.stop()));
      });
      const interrupt = (): void =>
        failure.abort(new SandboxError("A script in the sandbox was interrupted."));
      const watch = signal && addAbortListener(signal, interrupt);
      try {
        if (input) await this.spool(input, failure);
        return await this.execute(words, options, failure);
      } finally {
        watch?.[Symbol.dispose]();
        for (const cancel of deadlines) cancel();
      }
    });
  }

  private async spool(input: NonNullable<ControlOptions["input"]>, failure: AbortController): Promise<void> {
    const { size, stream } = Buffer.isBuffer(input)
      ? { size: input.length, stream: Readable.from([input]) }
      : input;
    const { end } = await this.request("-", [SPOOL, String(size), this.spoolFile]);
    let missing = size;
    try {
      for await (const chunk of addAbortSignal(failure.signal, stream) as AsyncIterable<Buffer | string>) {
        const bytes = typeof chunk === "string" ? Buffer.from(chunk) : chunk;
        if (bytes.length > missing) throw new Error(`it is longer than ${size} bytes`);
        missing -= bytes.length;
        await this.channel.sendBytes(bytes);
      }
      if (missing > 0) throw new Error(`it ended ${missing} bytes early`);
    } catch (error) {
      failure.abort(new SandboxError(`A script's input did not arrive: ${(error as Error).message}.`));
    }
    // The other side counts bytes, so even a failed transfer has to be completed.
    for (; missing > 0; missing -= PADDING_BYTES) {
      await this.channel.sendBytes(Buffer.alloc(Math.min(missing, PADDING_BYTES)));
    }
    await this.channel.readUntil(end);
    const { exitCode, stderr } = await this.readOutcome();
    failure.signal.throwIfAborted();
    if (exitCode !== 0) throw new SandboxError(`The sandbox could not store a script's input: ${stderr}`);
  }

  private async execute(
    words: string[],
    { input, output, maxOutputBytes = DEFAULT_MAX_OUTPUT_BYTES }: ControlOptions,
    failure: AbortController,
  ): Promise<ControlResult> {
    const { end, group } = await this.request(input ? this.spoolFile : "/dev/null", words);
    addAbortListener(failure.signal, () => void this.side.signal("KILL", [-group]).catch(() => undefined));

    const parts: Buffer[] = [];
    let size = 0;
    await this.channel.readUntil(end, async (part) => {
      size += part.length;
      if (size > maxOutputBytes) {
        failure.abort(new SandboxError(`A script in the sandbox printed more than ${maxOutputBytes} bytes.`));
      }
      if (failure.signal.aborted) return;
      if (output) await writeOutput(part, output, failure);
      else parts.push(part);
    });
    const outcome = await this.readOutcome();
    failure.signal.throwIfAborted();
    return { stdout: Buffer.concat(parts), ...outcome };
  }

  /** Starts a script. Returns its process group, and the bytes that will follow its output. */
  private async request(input: string, words: string[]): Promise<{ end: Buffer; group: number }> {
    const nonce = randomBytes(16).toString("hex");
    const end = Buffer.from(`${nonce}\0`);
    this.channel.send(nonce, input, String(words.length), ...words);
    await this.channel.readUntil(end);
    return { end, group: Number(await this.channel.readField()) };
  }

  private async readOutcome(): Promise<Outcome> {
    return { exitCode: Number(await this.channel.readField()), stderr: await this.channel.readField() };
  }
}

/** Lists and signals processes in the sandbox, even while the shell and the control channel are busy or stuck. */
export class SideChannel {
  private readonly channel: Channel;

  private constructor(private readonly processes: SandboxProcesses) {
    this.channel = new Channel(processes.pipes[1], loadScript("side", { scratch: processes.scratch }));
  }

  static async open(processes: SandboxProcesses): Promise<SideChannel> {
    const side = new SideChannel(processes);
    const version = await side.ask("version");
    if (parseFloat(version) < 4.4) {
      throw new SandboxError(`The sandbox has bash ${version}. Install bash 4.4 or later there.`);
    }
    return side;
  }

  /** Leaves text in the file `staged`, which is faster and safer than typing it. */
  async stage(text: string): Promise<void> {
    const problem = await this.ask("stage", text);
    if (problem) throw new SandboxError(`The sandbox could not store a command: ${problem.trim()}`);
  }

  async listProcesses(): Promise<Process[]> {
    const table = await this.ask("list");
    return [...table.matchAll(/^ *(\d+) +(\d+) +(\d+) +(-?\d+) +(\S)/gm)].map((row) => ({
      pid: Number(row[1]),
      parent: Number(row[2]),
      group: Number(row[3]),
      foreground: Number(row[4]),
      isStopped: row[5] === "T",
    }));
  }

  /** What these processes listen on, and the command line of the first that is no subshell. */
  async describe(pids: number[]): Promise<Pick<ShellJob, "command" | "ports">> {
    const [listed = "", ...lines] = (await this.ask("describe", pids.join(" "))).split("\n");
    const ports = [...new Set(listed.match(/\d+/g))].map(Number).sort((a, b) => a - b);
    return { ports, command: lines.join("\n").trim() || "a subshell" };
  }

  /** Empty when it cannot be told. */
  async folderOf(pid: number): Promise<string> {
    return (await this.ask("folder", String(pid))).replace(/\n$/, "");
  }

  /** Stops the background processes that would read what is typed next, and returns their groups. */
  async pauseReaders(shell: number): Promise<number[]> {
    return (await this.ask("pause", String(shell))).match(/\d+/g)?.map(Number) ?? [];
  }

  /** Always null without Linux's /proc. */
  async reader(shell: number): Promise<Reader | null> {
    const reply = await this.ask("reader", String(shell));
    const [, how, work, program = ""] = /^(reads|forwards|polls) (\d+) (.*)$/.exec(reply) ?? [];
    return work ? { program, polls: how === "polls", mayForward: how === "forwards", work } : null;
  }

  /** Makes the shell throw away unread input before its next prompt. False when it is too late for that. */
  async announceKeys(): Promise<boolean> {
    return (await this.ask("announce")) === "running";
  }

  /** Kills what the last command left in the background, in any session. Older jobs are spared. */
  async killBackgroundJobs(shell: number): Promise<void> {
    await this.ask("offspring", String(shell));
  }

  /** Asks the processes with this mark to end, and kills those that have not after a moment. */
  async endMarked(mark: number): Promise<void> {
    const find = async (): Promise<number[]> =>
      (await this.ask("marked", String(mark))).match(/\d+/g)?.map(Number) ?? [];
    let left = await find();
    await this.signal("TERM", left);
    for (const deadline = Date.now() + TERM_GRACE_MS; left.length > 0 && Date.now() < deadline;) {
      await sleep(TERM_POLL_MS);
      left = await find();
    }
    await this.ask("kill-marked", String(mark));
  }

  /** A negative id names a process group. */
  async signal(signal: Signal, ids: number[]): Promise<void> {
    // To `kill`, 0 and -1 mean far more than one process.
    const targets = ids.filter((id) => Math.abs(id) > 1);
    if (targets.length > 0) await this.ask("kill", `-${signal} -- ${targets.join(" ")}`);
  }

  private ask(verb: string, argument = ""): Promise<string> {
    return this.channel.exchange(async () => {
      const cancel = setDeadline(this.processes, SIDE_TIMEOUT_MS, () => void this.processes.stop());
      this.channel.send(verb, argument);
      return this.channel.readField().finally(cancel);
    });
  }
}

/** One of the bash programs that run inside every sandbox, with the variables that it is given. */
export function loadScript(name: keyof typeof SCRIPTS, given: Record<string, string> = {}): string {
  const assignments = Object.entries(given).map(([variable, value]) => `${variable}=${quote(value)}\n`);
  return assignments.join("") + SCRIPTS[name];
}

export function readScript(name: string): string {
  return readFileSync(assetPath("sandbox-images", "scripts", name), "utf8");
}

function writeOutput(part: Buffer, output: Writable, failure: AbortController): Promise<void> {
  return new Promise((resolve) => {
    const watch = addAbortListener(failure.signal, () => resolve());
    output.write(part, (error) => {
      watch[Symbol.dispose]();
      if (error) failure.abort(new SandboxError(`A script's output could not be kept: ${error.message}`));
      resolve();
    });
  });
}

/**
 * A timeout for a sandbox's reply, which restarts if the connection was down meanwhile. Returns its cancel
 * function.
 */
function setDeadline(processes: SandboxProcesses, ms: number, expire: () => void): () => void {
  const timer = setTimeout(() => (processes.wasDisconnected?.(ms) ? timer.refresh() : expire()), ms);
  return () => clearTimeout(timer);
}
