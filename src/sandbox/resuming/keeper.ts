import { readFileSync } from "node:fs";
import type { Duplex } from "node:stream";
import { assetPath } from "../../assets.ts";
import { BOOTSTRAP, RESTING_SIZE, type Terminal, TERMINAL_BOOTSTRAP } from "../backend.ts";
import { TunnelConnection } from "../network/connection.ts";
import { encodeFrame, type Frame, FrameType, MAX_PAYLOAD, WINDOW } from "../network/frames.ts";
import { SandboxError } from "../sandbox.ts";
import { Link, type LinkOptions, RECEIPT_EVERY } from "./link.ts";

const read = (name: string): string => readFileSync(assetPath("sandbox-images", "scripts", name), "utf8");
const SCRIPTS = { keeper: read("keeper.pl"), dial: read("dial.pl") };

/** To the keeper. A process's input and output travel as a tunnel's connection does. */
const Order = {
  /** `name=value`, for the processes that are started from then on. */
  variable: "V",
  /** `terminal` or `pipe`, and the command, parted by NUL. */
  spawn: "S",
  /** Rows and columns, in 16 bits each. */
  resize: "Z",
  quit: "Q",
} as const;

/**
 * Run this once, in the workspace. It ends when it is told to, or has not heard from the engine for that long.
 * `socket` is a path, or `@name` for one without a file.
 */
export function keeperCommand(socket: string, patienceSeconds: number): string[] {
  const numbers = [patienceSeconds, MAX_PAYLOAD, WINDOW, RECEIPT_EVERY];
  return ["perl", "-e", SCRIPTS.keeper, socket, ...numbers.map(String)];
}

/** Run this beside the keeper for each stream that `LinkOptions.dial` gives. */
export function dialCommand(socket: string): string[] {
  return ["perl", "-e", SCRIPTS.dial, socket];
}

/** A terminal and pipes on another machine, which notice nothing when the stream to them drops. */
export class Keeper {
  /** Resolves with the reason, or with null after `quit`. */
  readonly ended: Promise<string | null>;
  private readonly link: Link;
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
    this.link = new Link(options, (frame) => this.receive(frame));
    for (const assignment of variables) this.send(Order.variable, 0, assignment);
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
      Promise.resolve(this.send(Order.resize, id, rows * 2 ** 16 + cols));
    void resize(RESTING_SIZE);
    return { stream, resize };
  }

  wasCutOff(ms: number): boolean {
    return !this.hasEnded && this.link.wasCutOff(ms);
  }

  /** Resolves to whether the keeper is known to have ended. */
  quit(): Promise<boolean> {
    return this.link.closeWith(encodeFrame(Order.quit, 0));
  }

  private spawn(kind: "terminal" | "pipe", command: string[]): { id: number; stream: Duplex } {
    const id = ++this.lastId;
    const stream = new TunnelConnection((type, content) => {
      if (type === FrameType.close) this.processes.delete(id);
      this.send(type, id, content);
    });
    this.processes.set(id, stream);
    this.send(Order.spawn, id, Buffer.from([kind, ...command].join("\0")));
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
