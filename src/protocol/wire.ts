import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import type { JournalEvent } from "./events.ts";
import type { FailureKind } from "./failure.ts";

// Every message is JSON. A client sends `{id, command, params}`; the engine sends replies and pushes.

/** Changes when a client and an engine of different releases could misread each other. */
export const PROTOCOL_VERSION = 1;

export type Reply =
  { id: number; result: unknown } | { id: number; error: { kind: FailureKind; message: string } };

/** What is happening in a task right now. Never journalled, and a slow client only gets the latest. */
export interface PaneFrame {
  /** The task's global id. */
  task: string;
  /** The end of the reply that is streaming in, or of its thinking; empty between replies. */
  text: string;
  thinking: boolean;
  /** What the sandbox is waiting for, such as an image build. */
  progress: string | null;
  /** A program in the terminal waits for input. */
  waiting: boolean;
  /** Terminal rows that hold text and colour codes only. Null while the task has no sandbox. */
  screen: string[] | null;
}

export interface Pushes {
  event: JournalEvent;
  pane: PaneFrame;
  /** Output of the attached shell. */
  terminal: string;
  /** The engine took the attached shell away, for this reason. */
  detached: string;
}

export type Push = { [Name in keyof Pushes]: { push: Name; data: Pushes[Name] } }[keyof Pushes];

/** Carries whole messages between a channel and the engine, over the unix socket or a WebSocket. */
export interface Transport {
  /** Does nothing once the transport is closed. */
  send(message: unknown): void;
  onMessage(listener: (json: string) => void): void;
  /** Bytes that were sent and have not left yet. */
  backlog(): number;
  closed: Promise<void>;
  close(): void;
}

/** One message a line. A line over `maxLength` ends the connection. */
export function socketTransport(socket: Socket, maxLength: number): Transport {
  socket.on("error", () => socket.destroy());
  return {
    send(message) {
      if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
    },
    onMessage: (listener) => onLines(socket, maxLength, listener),
    backlog: () => socket.writableLength,
    closed: new Promise((resolve) => socket.once("close", () => resolve())),
    close: () => socket.destroy(),
  };
}

export function onLines(stream: Readable, maxLength: number, listener: (line: string) => void): void {
  let partial = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    const [first = "", ...more] = chunk.split("\n");
    const lines = [partial + first, ...more];
    partial = lines.pop() ?? "";
    for (const line of lines) listener(line);
    if (partial.length > maxLength) stream.destroy();
  });
}
