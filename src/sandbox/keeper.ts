// The keeper (keeper.pl) supervises a remote sandbox's terminal and pipes, so that they survive a dropped connection.
import { randomBytes } from "node:crypto";
import { type Duplex, finished } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { BOOTSTRAP, DETACHED_SIZE, type Terminal, TERMINAL_BOOTSTRAP } from "./backend.ts";
import { readScript } from "./channels.ts";
import { SandboxError } from "./sandbox.ts";
import {
  encodeFrame,
  type Frame,
  FrameDecoder,
  FrameType,
  MAX_PAYLOAD,
  TunnelConnection,
  WINDOW,
} from "./tunnel.ts";

const SCRIPTS = { keeper: readScript("keeper.pl"), dial: readScript("dial.pl") };

/** To the keeper. A process's input and output travel as a tunnel's connection does. */
const KeeperFrame = {
  /** `name=value`, for the processes that are started from then on. */
  variable: "V",
  /** `terminal` or `pipe`, and the command, separated by NUL. */
  spawn: "S",
  /** Rows and columns, in 16 bits each. */
  resize: "Z",
  quit: "Q",
} as const;

/**
 * The link's own frames. Each has, in place of an id, the number of other frames that its sender has received.
 * Those are kept until they are confirmed, and sent again on the next stream.
 */
const LinkFrame = {
  /** First on every stream: the engine's, with the link's token, and then the keeper's. */
  hello: "H",
  ack: "R",
  /** An ack that asks for one in return. */
  ping: "P",
} as const;

const ACK_EVERY = 16;
const PING_MS = 3000;
/** A stream that misses this many pings counts as dead. */
const MAX_MISSED_PINGS = 7;
const RETRY_MS = { first: 100, longest: 2000 };
const MAX_UNCONFIRMED_FRAMES = 2 ** 16;

interface LinkOptions {
  /** A new stream to the keeper. After a SandboxError, which says why the keeper is gone, no other is tried. */
  dial(): Promise<Duplex>;
  /** How long to go on trying. The keeper waits as long. */
  timeoutSeconds: number;
  /** Called with the cause while no stream can be had, and with null once there is one again. */
  onDisconnect(cause: string | null): void;
}

/**
 * The command that starts the keeper, in the workspace. It exits on `quit`, or after `timeoutSeconds` without the
 * engine. `socket` is a path, or `@name` for an abstract socket.
 */
export function keeperCommand(socket: string, timeoutSeconds: number): string[] {
  const numbers = [timeoutSeconds, MAX_PAYLOAD, WINDOW, ACK_EVERY];
  return ["perl", "-e", SCRIPTS.keeper, socket, ...numbers.map(String)];
}

/** The command that connects one stream to the keeper, for `LinkOptions.dial`. */
export function dialCommand(socket: string): string[] {
  return ["perl", "-e", SCRIPTS.dial, socket];
}

/** The engine's end of the keeper: starts processes there, and gives their streams. */
export class KeeperClient {
  /** Resolves with the reason, or with null after `quit`. */
  readonly ended: Promise<string | null>;
  private readonly link: ResumableLink;
  private readonly processes = new Map<number, TunnelConnection>();
  private lastId = 0;
  private hasEnded = false;

  /** The variables travel on the stream, so they show in no process list and no stored object. */
  constructor(env: Record<string, string>, options: LinkOptions) {
    const variables = Object.entries(env).map(([name, value]) => {
      const assignment = Buffer.from(`${name}=${value}`);
      if (assignment.length <= MAX_PAYLOAD) return assignment;
      throw new SandboxError(`${name} is longer than ${MAX_PAYLOAD / 1024} KiB. Pass its value in a file.`);
    });
    this.link = new ResumableLink(options, (frame) => this.receive(frame));
    for (const assignment of variables) this.send(KeeperFrame.variable, 0, assignment);
    this.ended = this.link.ended.finally(() => {
      this.hasEnded = true;
      for (const process of this.processes.values()) process.destroy();
    });
  }

  pipe(): Duplex {
    return this.spawn("pipe", BOOTSTRAP).stream;
  }

  terminal(): Terminal {
    const { id, stream } = this.spawn("terminal", TERMINAL_BOOTSTRAP);
    const resize: Terminal["resize"] = ({ cols, rows }) =>
      Promise.resolve(this.send(KeeperFrame.resize, id, rows * 2 ** 16 + cols));
    void resize(DETACHED_SIZE);
    return { stream, resize };
  }

  wasDisconnected(ms: number): boolean {
    return !this.hasEnded && this.link.wasDisconnected(ms);
  }

  /** Resolves to whether the keeper is known to have ended. */
  quit(): Promise<boolean> {
    return this.link.closeWith(encodeFrame(KeeperFrame.quit, 0));
  }

  private spawn(kind: "terminal" | "pipe", command: string[]): { id: number; stream: Duplex } {
    const id = ++this.lastId;
    const stream = new TunnelConnection((type, content) => {
      if (type === FrameType.close) this.processes.delete(id);
      this.send(type, id, content);
    });
    this.processes.set(id, stream);
    this.send(KeeperFrame.spawn, id, Buffer.from([kind, ...command].join("\0")));
    if (this.hasEnded) stream.destroy();
    return { id, stream };
  }

  private send(type: string, id: number, content?: Buffer | number): void {
    this.link.send(encodeFrame(type, id, content));
  }

  private receive({ type, id, payload }: Frame): void {
    const process = this.processes.get(id);
    if (type === FrameType.data) process?.receiveData(payload);
    else if (type === FrameType.credit) process?.receiveCredit(payload.readUInt32BE());
    else if (type === FrameType.end) process?.receiveEnd();
    else throw new Error("a frame has an unknown type");
  }
}

/** Carries frames to and from keeper.pl over one stream after another, each frame once and in order. */
class ResumableLink {
  /** Resolves with the reason, or with null after `close`. */
  readonly ended: Promise<string | null>;
  private readonly token = randomBytes(16);
  private readonly unconfirmed: Buffer[] = [];
  private confirmed = 0;
  private received = 0;
  private stream: Duplex | undefined;
  private isConnected = false;
  private lastDisconnect = -Infinity;
  private end: { why: string | null } | undefined;

  /** `onFrame` throws when the other side breaks the protocol. */
  constructor(
    private readonly options: LinkOptions,
    private readonly onFrame: (frame: Frame) => void,
  ) {
    this.ended = this.reconnectLoop();
  }

  /** Whether there was no working stream at some time in the last `ms`. */
  wasDisconnected(ms: number): boolean {
    return !this.isConnected || Date.now() - this.lastDisconnect < ms;
  }

  send(frame: Buffer): void {
    if (this.end) return;
    if (this.unconfirmed.push(frame) > MAX_UNCONFIRMED_FRAMES) this.close("It stopped confirming input.");
    else if (this.isConnected) this.stream?.write(frame);
  }

  /** Sends a last frame if connected, and resolves to whether the keeper then closed the stream cleanly. */
  async closeWith(frame: Buffer): Promise<boolean> {
    const stream = this.isConnected && !this.end ? this.stream : undefined;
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

  private async reconnectLoop(): Promise<string | null> {
    for (let failures = 0; ; failures++) {
      let cause = "the stream closed";
      try {
        if (await this.runStream(await this.options.dial())) failures = 0;
      } catch (error) {
        if (error instanceof SandboxError) this.close(error.message);
        cause = (error as Error).message;
      }
      if (failures === 0) this.lastDisconnect = Date.now();
      else if (Date.now() - this.lastDisconnect > this.options.timeoutSeconds * 1000)
        this.close(`It could not be reached for ${this.options.timeoutSeconds} s: ${cause}.`);
      if (this.end) return this.end.why;
      // A single failed try is not reported.
      if (failures > 1) this.options.onDisconnect(cause);
      await sleep(Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.longest));
    }
  }

  /** Resolves when the stream closes, to whether the keeper ever answered on it. */
  private async runStream(stream: Duplex): Promise<boolean> {
    this.stream = stream;
    const decoder = new FrameDecoder();
    let missed = 0;
    const pings = setInterval(() => {
      if (++missed > MAX_MISSED_PINGS) stream.destroy();
      else if (this.isConnected) stream.write(encodeFrame(LinkFrame.ping, this.received));
    }, PING_MS);
    stream.on("data", (chunk: Buffer) => {
      missed = 0;
      try {
        for (const frame of decoder.decode(chunk)) if (!stream.destroyed) this.receive(frame, stream);
      } catch (error) {
        this.close(`It broke the protocol: ${(error as Error).message}.`);
      }
    });
    const closed = new Promise((resolve) => finished(stream, { writable: false }, resolve));
    if (this.end) stream.destroy();
    else stream.write(encodeFrame(LinkFrame.hello, this.received, this.token));
    await closed;

    clearInterval(pings);
    stream.destroy();
    const { isConnected } = this;
    this.isConnected = false;
    return isConnected;
  }

  private receive(frame: Frame, stream: Duplex): void {
    if (this.isConnected === (frame.type === LinkFrame.hello)) throw new Error("a greeting came out of turn");
    if (frame.type === LinkFrame.ack) return this.confirm(frame.id);
    if (frame.type === LinkFrame.hello) {
      this.confirm(frame.id);
      this.isConnected = true;
      this.lastDisconnect = Date.now();
      for (const unsent of this.unconfirmed) stream.write(unsent);
      return this.options.onDisconnect(null);
    }
    if (++this.received % ACK_EVERY === 0) stream.write(encodeFrame(LinkFrame.ack, this.received));
    this.onFrame(frame);
  }

  private confirm(count: number): void {
    const more = count - this.confirmed;
    if (more < 0 || more > this.unconfirmed.length) throw new Error("a receipt came for what was not sent");
    this.unconfirmed.splice(0, more);
    this.confirmed = count;
  }
}
