import { readFileSync } from "node:fs";
import { type Duplex, finished } from "node:stream";
import { assetPath } from "../../assets.ts";
import { SandboxError } from "../sandbox.ts";
import { TunnelConnection } from "./connection.ts";
import {
  encodeFrame,
  type Frame,
  FrameDecoder,
  FrameType,
  MAX_CONNECTIONS,
  MAX_PAYLOAD,
  WINDOW,
} from "./frames.ts";
import type { Tunnel } from "./tunnel-types.ts";

const RELAY = readFileSync(assetPath("sandbox-images", "scripts", "relay.pl"), "utf8");
const LAUNCH =
  `IFS= read -rd '' program; unset PERL5OPT PERL5LIB PERLIO; ` +
  `LC_ALL=C exec perl -e "$program" ${MAX_PAYLOAD} ${WINDOW} ${MAX_CONNECTIONS} 2>/dev/null`;
const READY_ID = 0;
const MAX_BACKLOG_BYTES = 2 ** 20;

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
  private whyEnded: string | null = null;

  constructor(private readonly pipe: Duplex) {}

  async start(): Promise<void> {
    const decoder = new FrameDecoder();
    finished(this.pipe, { writable: false }, () => this.end("the sandbox's relay has stopped"));
    this.pipe.on("drain", () => this.pipe.resume());
    this.pipe.on("data", (chunk: Buffer) => {
      try {
        for (const frame of decoder.decode(chunk)) if (this.whyEnded === null) this.receive(frame);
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
      if (this.whyEnded !== null) return resolve(this.whyEnded);
      this.unanswered.set(id, resolve);
      this.send(request);
    });
  }

  private answer(id: number, failure: string | null): void {
    this.unanswered.get(id)?.(failure);
    this.unanswered.delete(id);
  }

  private send(bytes: Buffer): void {
    if (this.whyEnded !== null) return;
    // A sound relay always reads. One that does not must not be able to make replies pile up.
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
    this.whyEnded ??= why;
    for (const id of this.unanswered.keys()) this.answer(id, why);
    for (const connection of [...this.dialled.values(), ...this.accepted.values()]) connection.destroy();
    this.pipe.destroy();
  }
}
