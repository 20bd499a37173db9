import { randomBytes } from "node:crypto";
import { addAbortListener } from "node:events";
import { addAbortSignal, Readable, type Writable } from "node:stream";
import type { Enclosure } from "../backend.ts";
import { type Control, type ControlOptions, type ControlResult, SandboxError } from "../sandbox.ts";
import { loadScript } from "../scripts.ts";
import { Channel } from "./channel.ts";
import { setDeadline } from "./deadline.ts";
import type { SideChannel } from "./side.ts";

const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_MAX_OUTPUT_BYTES = 16 * 2 ** 20;
/** A channel that stays silent this long after its script was killed takes the sandbox down. */
const RECOVERY_MS = 30_000;
const PADDING_BYTES = 2 ** 16;

/** Takes all of the input even when the disk is full: what it left would be read as the next request. */
const SPOOL = 'head -c "$1" | { cat >"$2" || { cat >/dev/null; exit 1; }; }';

type Outcome = Omit<ControlResult, "stdout">;

export class ControlChannel implements Control {
  private readonly channel: Channel;
  private readonly spoolFile: string;

  constructor(
    private readonly enclosure: Enclosure,
    private readonly side: SideChannel,
  ) {
    this.channel = new Channel(enclosure.pipes[0], loadScript("control", { scratch: enclosure.scratch }));
    this.spoolFile = `${enclosure.scratch}/input`;
  }

  async run(script: string, options: ControlOptions = {}): Promise<ControlResult> {
    const words = [script, ...(options.args ?? [])];
    if (words.some((word) => word.includes("\0"))) {
      throw new SandboxError("A path or argument cannot contain a NUL character.");
    }
    return this.channel.turn(async () => {
      const { input, signal, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
      const failure = new AbortController();
      const late = new SandboxError(`A script in the sandbox took more than ${timeoutMs / 1000} s.`);
      const deadlines = [setDeadline(this.enclosure, timeoutMs, () => failure.abort(late))];
      addAbortListener(failure.signal, () => {
        deadlines.push(setDeadline(this.enclosure, RECOVERY_MS, () => void this.enclosure.stop()));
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
      if (output) await deliver(part, output, failure);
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

function deliver(part: Buffer, output: Writable, failure: AbortController): Promise<void> {
  return new Promise((resolve) => {
    const watch = addAbortListener(failure.signal, () => resolve());
    output.write(part, (error) => {
      watch[Symbol.dispose]();
      if (error) failure.abort(new SandboxError(`A script's output could not be kept: ${error.message}`));
      resolve();
    });
  });
}
