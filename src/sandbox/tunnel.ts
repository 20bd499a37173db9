// Carries TCP connections in and out of a sandbox as frames on one stream. The other end is relay.pl.
import { Duplex, finished } from "node:stream";
import { readScript } from "./channels.ts";
import { SandboxError, type Tunnel } from "./sandbox.ts";

/**
 * A frame is one letter, a 32-bit id, a 32-bit length and a payload. The engine picks odd ids, the relay even.
 * `ok` for id 0 says that the relay is ready.
 */
export const FrameType = {
  /** To the relay, with a port. Answered by `ok` or `close`. */
  listen: "L",
  connect: "C",
  ok: "K",
  /** From the relay, with the id of the `listen`. */
  accepted: "A",
  data: "D",
  /** With the number of data frames that were passed on, and may now be followed by as many. */
  credit: "W",
  /** No more data from this side. */
  end: "E",
  /** The id is forgotten. The relay gives a reason. */
  close: "X",
} as const;

export const MAX_PAYLOAD = 64 * 1024;
/** Data frames in flight, per connection and direction. Counting bytes would let tiny frames pile up. */
export const WINDOW = 8;
/** Open connections, for each side that opens them. */
export const MAX_CONNECTIONS = 256;

const RELAY = readScript("relay.pl");
const LAUNCH =
  `IFS= read -rd '' program; unset PERL5OPT PERL5LIB PERLIO; ` +
  `LC_ALL=C exec perl -e "$program" ${MAX_PAYLOAD} ${WINDOW} ${MAX_CONNECTIONS} 2>/dev/null`;
const READY_ID = 0;
const MAX_BACKLOG_BYTES = 2 ** 20;
const HEADER_BYTES = 9;

type Send = (type: string, content?: Buffer | number) => void;

export interface Frame {
  type: string;
  id: number;
  payload: Buffer;
}

/** Starts the relay on a pipe to BOOTSTRAP. The tunnel lasts as long as the pipe, and destroys it on a bad frame. */
export async function openTunnel(pipe: Duplex): Promise<Tunnel> {
  const tunnel = new PipeTunnel(pipe);
  await tunnel.start();
  return tunnel;
}

class PipeTunnel implements Tunnel {
  private readonly listeners = new Map<number, (connection: Duplex) => void>();
  private readonly dialled = new Map<number, TunnelConnection>();
  private readonly accepted = new Map<number, TunnelConnection>();
  /** Each takes null for success, or the reason of the failure. */
  private readonly unanswered = new Map<number, (failure: string | null) => void>();
  private lastId = -1;
  private endReason: string | null = null;

  constructor(private readonly pipe: Duplex) {}

  async start(): Promise<void> {
    const decoder = new FrameDecoder();
    finished(this.pipe, { writable: false }, () => this.end("the sandbox's relay has stopped"));
    this.pipe.on("drain", () => this.pipe.resume());
    this.pipe.on("data", (chunk: Buffer) => {
      try {
        for (const frame of decoder.decode(chunk)) if (this.endReason === null) this.receive(frame);
      } catch {
        this.end("the sandbox's relay broke the protocol");
      }
    });
    if ((await this.ask(READY_ID, Buffer.from(`${LAUNCH}\n${RELAY}\0`))) !== null) {
      this.pipe.destroy();
      throw new SandboxError(
        "The sandbox's network relay did not start. It needs perl: install that and try again.",
      );
    }
  }

  async listen(port: number, onConnection: (connection: Duplex) => void): Promise<void> {
    const id = this.idFor(port);
    this.listeners.set(id, onConnection);
    const failure = await this.ask(id, encodeFrame(FrameType.listen, id, port));
    if (failure === null) return;
    this.listeners.delete(id);
    throw new SandboxError(`Cannot listen on port ${port} in the sandbox: ${failure}.`);
  }

  async connect(port: number): Promise<Duplex> {
    const id = this.idFor(port);
    const connection = this.add(id);
    const failure = await this.ask(id, encodeFrame(FrameType.connect, id, port));
    if (failure === null) return connection;
    connection.destroy();
    throw new SandboxError(`Cannot connect to port ${port} in the sandbox: ${failure}.`);
  }

  private idFor(port: number): number {
    if (!Number.isInteger(port) || port < 1 || port > 65535) {
      throw new SandboxError(`${port} is not a port. Give a number from 1 to 65535.`);
    }
    return (this.lastId += 2);
  }

  private ask(id: number, request: Buffer): Promise<string | null> {
    return new Promise((resolve) => {
      if (this.endReason !== null) return resolve(this.endReason);
      this.unanswered.set(id, resolve);
      this.send(request);
    });
  }

  private answer(id: number, failure: string | null): void {
    this.unanswered.get(id)?.(failure);
    this.unanswered.delete(id);
  }

  private send(bytes: Buffer): void {
    if (this.endReason !== null) return;
    // Back-pressure, so that a relay which does not read cannot make replies pile up.
    if (!this.pipe.write(bytes) && this.pipe.writableLength > MAX_BACKLOG_BYTES) this.pipe.pause();
  }

  private tableOf(id: number): Map<number, TunnelConnection> {
    return id % 2 === 1 ? this.dialled : this.accepted;
  }

  private add(id: number): TunnelConnection {
    const table = this.tableOf(id);
    if (table.size >= MAX_CONNECTIONS) {
      throw new SandboxError(`${MAX_CONNECTIONS} connections to the sandbox are open. Close some first.`);
    }
    const connection = new TunnelConnection((type, content) => {
      if (type === FrameType.close) table.delete(id);
      this.send(encodeFrame(type, id, content));
    });
    table.set(id, connection);
    return connection;
  }

  /** Anything in the sandbox may have written this. Frames for an unknown id crossed a `close`, and are dropped. */
  private receive({ type, id, payload }: Frame): void {
    const connection = this.tableOf(id).get(id);
    switch (type) {
      case FrameType.ok:
        return this.answer(id, null);
      case FrameType.accepted: {
        const listener = this.listeners.get(payload.readUInt32BE());
        if (!listener || connection || id % 2 === 1) throw new Error("a connection came out of turn");
        return listener(this.add(id));
      }
      case FrameType.data:
        return connection?.receiveData(payload);
      case FrameType.credit:
        return connection?.receiveCredit(payload.readUInt32BE());
      case FrameType.end:
        return connection?.receiveEnd();
      case FrameType.close:
        connection?.destroy();
        return this.answer(
          id,
          payload
            .toString("latin1", 0, 100)
            .replace(/[^ -~]/g, "")
            .toLowerCase(),
        );
      default:
        throw new Error("a frame has an unknown type");
    }
  }

  private end(why: string): void {
    this.endReason ??= why;
    for (const id of this.unanswered.keys()) this.answer(id, why);
    for (const connection of [...this.dialled.values(), ...this.accepted.values()]) connection.destroy();
    this.pipe.destroy();
  }
}

/** One TCP connection of a tunnel. The `receive` methods throw when the relay breaks the protocol. */
export class TunnelConnection extends Duplex {
  private framesInFlight = 0;
  private framesToCredit = 0;
  private hasEnded = false;
  private onCredit: (() => void) | undefined;

  constructor(private readonly send: Send) {
    // The window is the buffer: credit goes back only once the reader has taken everything.
    super({ readableHighWaterMark: 1 });
    // It can fail before its user has added listeners. They still get "close".
    this.on("error", () => undefined);
  }

  receiveData(data: Buffer): void {
    if (this.hasEnded || ++this.framesToCredit > WINDOW) throw new Error("data came out of turn");
    this.push(data);
  }

  receiveEnd(): void {
    this.hasEnded = true;
    this.push(null);
  }

  receiveCredit(frames: number): void {
    if (frames > this.framesInFlight) throw new Error("credit came for data that was not sent");
    this.framesInFlight -= frames;
    this.resumeWriting();
  }

  private resumeWriting(): void {
    const waiting = this.onCredit;
    this.onCredit = undefined;
    waiting?.();
  }

  override _read(): void {
    const frames = this.framesToCredit;
    this.framesToCredit = 0;
    if (frames > 0) this.send(FrameType.credit, frames);
  }

  override _write(chunk: Buffer, encoding: BufferEncoding, done: (error?: Error) => void): void {
    if (this.destroyed) return done(new Error("the connection has closed"));
    let rest = chunk;
    while (rest.length > 0 && this.framesInFlight < WINDOW) {
      this.framesInFlight++;
      this.send(FrameType.data, rest.subarray(0, MAX_PAYLOAD));
      rest = rest.subarray(MAX_PAYLOAD);
    }
    if (rest.length === 0) done();
    else this.onCredit = () => this._write(rest, encoding, done);
  }

  /** Waits until the relay has passed everything on, so that neither `end` nor `close` overtakes data. */
  override _final(done: () => void): void {
    if (this.destroyed) return done();
    if (this.framesInFlight > 0) {
      this.onCredit = () => this._final(done);
      return;
    }
    this.send(FrameType.end);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.send(FrameType.close);
    // A write that waits for credit would wait for ever.
    this.resumeWriting();
    done(error);
  }
}

export function encodeFrame(type: string, id: number, content: Buffer | number = Buffer.alloc(0)): Buffer {
  const length = typeof content === "number" ? 4 : content.length;
  const frame = Buffer.allocUnsafe(HEADER_BYTES + length);
  frame.write(type, "latin1");
  frame.writeUInt32BE(id, 1);
  frame.writeUInt32BE(length, 5);
  if (typeof content === "number") frame.writeUInt32BE(content, HEADER_BYTES);
  else content.copy(frame, HEADER_BYTES);
  return frame;
}

export class FrameDecoder {
  private unread: Buffer = Buffer.alloc(0);

  /** Yields the frames that this chunk completes. Throws on one that is too long. */
  *decode(chunk: Buffer): Generator<Frame> {
    this.unread = this.unread.length > 0 ? Buffer.concat([this.unread, chunk]) : chunk;
    while (this.unread.length >= HEADER_BYTES) {
      const bytes = this.unread;
      const end = HEADER_BYTES + bytes.readUInt32BE(5);
      if (end > HEADER_BYTES + MAX_PAYLOAD) throw new Error("a frame is too long");
      if (end > bytes.length) return;
      this.unread = bytes.subarray(end);
      yield {
        type: bytes.toString("latin1", 0, 1),
        id: bytes.readUInt32BE(1),
        payload: bytes.subarray(HEADER_BYTES, end),
      };
    }
  }
}
