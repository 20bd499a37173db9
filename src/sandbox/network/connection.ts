import { Duplex } from "node:stream";
import { FrameType, MAX_PAYLOAD, WINDOW } from "./frames.ts";

type Send = (type: string, content?: Buffer | number) => void;

/** One TCP connection of a tunnel. The `receive` methods throw when the relay breaks the protocol. */
export class TunnelConnection extends Duplex {
  private framesInFlight = 0;
  private framesToCredit = 0;
  private hasEnded = false;
  private onCredit: (() => void) | undefined;

  constructor(private readonly send: Send) {
    // The window is the buffer: credit goes back only once the reader has taken everything.
    super({ readableHighWaterMark: 1 });
    // A connection can break before its user has begun to listen, and "close" tells them too.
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
    this.proceed();
  }

  private proceed(): void {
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
    this.proceed();
    done(error);
  }
}
