import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import type { JournalEvent } from "./events.ts";
import type { FailureKind } from "./failure.ts";

// Every message is JSON. A client sends `{id, command, params}`; the engine sends replies and pushes.

/** Changes when a client and an engine of different releases could misread each other. */
export const PROTOCOL_VERSION = 2;

/** Where the phone page opens its WebSocket. */
export const SOCKET_PATH = "/ws";

/** A browser can set no header on a WebSocket, so the token travels as a second subprotocol. */
export const SUBPROTOCOL = "pitwall";
export const TOKEN_SUBPROTOCOL = "token.";

// A browser never sends what follows `#`, so a token there reaches no proxy's log.
export const TOKEN_FRAGMENT = "#token=";
export const TASK_FRAGMENT = "#/task/";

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
  /** The engine took the attached shell away, for this reason. Null when the person ended it with `exit`. */
  detached: string | null;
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

/** One message a line. A request over `maxLength` is refused at once, and the rest of it is skipped. */
export function socketTransport(socket: Socket, maxLength: number): Transport {
  socket.on("error", () => socket.destroy());
  function send(message: unknown): void {
    if (socket.writable) socket.write(`${JSON.stringify(message)}\n`);
  }
  function refuse(beginning: string): void {
    const id = Number(/^\s*\{\s*"id"\s*:\s*(\d{1,15})\b/.exec(beginning)?.[1] ?? 0);
    const message = `A request to the engine holds ${maxLength / 2 ** 20} MB at most. Send less at once.`;
    send({ id, error: { kind: "usage", message } } satisfies Reply);
  }
  return {
    send,
    onMessage: (listener) => onLines(socket, maxLength, listener, refuse),
    backlog: () => socket.writableLength,
    closed: new Promise((resolve) => socket.once("close", () => resolve())),
    close: () => socket.destroy(),
  };
}

export function onLines(
  stream: Readable,
  maxLength: number,
  onLine: (line: string) => void,
  onTooLong: (beginning: string) => void,
): void {
  /** Null while a line that is too long goes by. */
  let line: string | null = "";
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    for (const [index, part] of chunk.split("\n").entries()) {
      if (index > 0) {
        if (line !== null) onLine(line);
        line = "";
      }
      if (line === null) continue;
      line += part;
      if (line.length <= maxLength) continue;
      onTooLong(line);
      line = null;
    }
  });
}
