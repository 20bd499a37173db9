import { randomBytes } from "node:crypto";
import { type Duplex, finished } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { encodeFrame, type Frame, FrameDecoder } from "../network/frames.ts";
import { SandboxError } from "../sandbox.ts";

/**
 * The link's own frames. Each has, in place of an id, the number of other frames that its sender has received.
 * Those are kept until they are confirmed, and sent again on the next stream.
 */
const LinkFrame = {
  /** First on every stream: the engine's, with the link's token, and then the keeper's. */
  hello: "H",
  receipt: "R",
  /** A receipt that asks for one in return. */
  ping: "P",
} as const;

export const RECEIPT_EVERY = 16;
const PING_MS = 3000;
/** A stream that answers none of this many pings is taken for dead. */
const PINGS_MISSED = 7;
const RETRY_MS = { first: 100, longest: 2000 };
const MAX_UNCONFIRMED_FRAMES = 2 ** 16;

export interface LinkOptions {
  /** A new stream to the keeper. After a SandboxError, which says why the keeper is gone, no other is tried. */
  dial(): Promise<Duplex>;
  /** How long to go on trying. The keeper waits as long. */
  patienceSeconds: number;
  /** Called with the cause while no stream can be had, and with null once there is one again. */
  onCutOff(cause: string | null): void;
}

/** Carries frames to and from keeper.pl over one stream after another, each frame once and in order. */
export class Link {
  /** Resolves with the reason, or with null after `close`. */
  readonly ended: Promise<string | null>;
  private readonly token = randomBytes(16);
  private readonly unconfirmed: Buffer[] = [];
  private confirmed = 0;
  private received = 0;
  private stream: Duplex | undefined;
  private isGreeted = false;
  private lastCutOff = -Infinity;
  private end: { why: string | null } | undefined;

  /** `onFrame` throws when the other side breaks the protocol. */
  constructor(
    private readonly options: LinkOptions,
    private readonly onFrame: (frame: Frame) => void,
  ) {
    this.ended = this.keepUp();
  }

  /** Whether there was no working stream at some time in the last `ms`. */
  wasCutOff(ms: number): boolean {
    return !this.isGreeted || Date.now() - this.lastCutOff < ms;
  }

  send(frame: Buffer): void {
    if (this.end) return;
    if (this.unconfirmed.push(frame) > MAX_UNCONFIRMED_FRAMES) this.close("It stopped confirming input.");
    else if (this.isGreeted) this.stream?.write(frame);
  }

  /** Sends one last frame if a stream works, and resolves to whether the keeper then hung up in good order. */
  async closeWith(frame: Buffer): Promise<boolean> {
    const stream = this.isGreeted && !this.end ? this.stream : undefined;
    this.end ??= { why: null };
    if (!stream) this.close(null);
    stream?.write(frame);
    if (stream) await this.ended;
    return stream?.readableEnded ?? false;
  }

  private close(why: string | null): void {
    this.end ??= { why };
    this.stream?.destroy();
  }

  private async keepUp(): Promise<string | null> {
    for (let failures = 0; ; failures++) {
      let cause = "the stream closed";
      try {
        if (await this.use(await this.options.dial())) failures = 0;
      } catch (error) {
        if (error instanceof SandboxError) this.close(error.message);
        cause = (error as Error).message;
      }
      if (failures === 0) this.lastCutOff = Date.now();
      else if (Date.now() - this.lastCutOff > this.options.patienceSeconds * 1000)
        this.close(`It could not be reached for ${this.options.patienceSeconds} s: ${cause}.`);
      if (this.end) return this.end.why;
      // One try may fail without anybody hearing of it.
      if (failures > 1) this.options.onCutOff(cause);
      await sleep(Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest));
    }
  }

  /** Resolves when the stream is over, to whether the keeper ever answered on it. */
  private async use(stream: Duplex): Promise<boolean> {
    this.stream = stream;
    const decoder = new FrameDecoder();
    let missed = 0;
    const pings = setInterval(() => {
      if (++missed > PINGS_MISSED) stream.destroy();
      else if (this.isGreeted) stream.write(encodeFrame(LinkFrame.ping, this.received));
    }, PING_MS);
    stream.on("data", (chunk: Buffer) => {
      missed = 0;
      try {
        for (const frame of decoder.decode(chunk)) if (!stream.destroyed) this.receive(frame, stream);
      } catch (error) {
        this.close(`It broke the protocol: ${(error as Error).message}.`);
      }
    });
    const over = new Promise((resolve) => finished(stream, { writable: false }, resolve));
    if (this.end) stream.destroy();
    else stream.write(encodeFrame(LinkFrame.hello, this.received, this.token));
    await over;

    clearInterval(pings);
    stream.destroy();
    const { isGreeted } = this;
    this.isGreeted = false;
    return isGreeted;
  }

  private receive(frame: Frame, stream: Duplex): void {
    if (this.isGreeted === (frame.type === LinkFrame.hello)) throw new Error("a greeting came out of turn");
    if (frame.type === LinkFrame.receipt) return this.confirm(frame.id);
    if (frame.type === LinkFrame.hello) {
      this.confirm(frame.id);
      this.isGreeted = true;
      this.lastCutOff = Date.now();
      for (const unsent of this.unconfirmed) stream.write(unsent);
      return this.options.onCutOff(null);
    }
    if (++this.received % RECEIPT_EVERY === 0) stream.write(encodeFrame(LinkFrame.receipt, this.received));
    this.onFrame(frame);
  }

  private confirm(count: number): void {
    const more = count - this.confirmed;
    if (more < 0 || more > this.unconfirmed.length) throw new Error("a receipt came for what was not sent");
    this.unconfirmed.splice(0, more);
    this.confirmed = count;
  }
}
