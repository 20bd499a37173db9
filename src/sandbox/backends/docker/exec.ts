import { Socket } from "node:net";
import { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import { stripVTControlCharacters } from "node:util";
import type { Container } from "dockerode";
import { BOOTSTRAP, RESTING_SIZE, type Terminal, TERMINAL_BOOTSTRAP } from "../../backend.ts";

/** Docker holds back the first of these until it sees the next key. Its default would delay Ctrl-P. */
const DETACH_KEYS = "ctrl-],ctrl-^,ctrl-_,ctrl-],ctrl-^,ctrl-_";

const FRAME_HEADER_BYTES = 8;

const LOG_LINES = 10;

const BOTH_WAYS = { AttachStdin: true, AttachStdout: true };

export async function attachToFirstProcess(container: Container): Promise<Duplex> {
  const socket = await container.attach({ stream: true, stdin: true, stdout: true, hijack: true });
  if (!(socket instanceof Duplex)) throw new Error("it did not hand over the connection");
  return unframed(socket);
}

export async function execOnTerminal(container: Container): Promise<Terminal> {
  const exec = await container.exec({
    ...BOTH_WAYS,
    Cmd: TERMINAL_BOOTSTRAP,
    Tty: true,
    DetachKeys: DETACH_KEYS,
  });
  const stream = await exec.start({ hijack: true, stdin: true, Tty: true });
  withoutDelay(stream);
  stream.on("error", () => undefined);
  let resized: Promise<unknown> = exec.resize({ w: RESTING_SIZE.cols, h: RESTING_SIZE.rows });
  await resized;
  return {
    stream,
    // One after another, so that the last size wins. It fails only when the sandbox is gone.
    async resize({ cols, rows }) {
      // Keys wait for the new size, or a program could be resized just as it starts.
      stream.cork();
      resized = resized.then(() => exec.resize({ w: cols, h: rows })).catch(() => undefined);
      await resized;
      stream.uncork();
    },
  };
}

export async function execOnPipe(container: Container): Promise<Duplex> {
  const exec = await container.exec({ ...BOTH_WAYS, Cmd: BOOTSTRAP });
  return unframed(await exec.start({ hijack: true, stdin: true }));
}

export async function succeedsIn(container: Container, command: string[]): Promise<boolean> {
  const exec = await container.exec({ Cmd: command, AttachStdout: true, AttachStderr: true });
  await finished((await exec.start({})).resume(), { writable: false });
  return (await exec.inspect()).ExitCode === 0;
}

export async function lastLogLines(container: Container): Promise<string[]> {
  const frames = await container.logs({ stdout: true, stderr: true, tail: LOG_LINES });
  const parts: Buffer[] = [];
  takeFrames(frames, (part) => parts.push(part));
  return plainLines(Buffer.concat(parts).toString());
}

/** What a container printed, as lines that are safe to show. */
export function plainLines(text: string): string[] {
  return stripVTControlCharacters(text)
    .replaceAll("\t", " ")
    .split(/\p{Cc}+/u)
    .map((line) => line.trim())
    .filter(Boolean);
}

/** Keys and requests are small, and TCP would hold each back for the answer to the one before. */
function withoutDelay(stream: Duplex): void {
  if (stream instanceof Socket) stream.setNoDelay();
}

/** Output without a terminal comes in frames. dockerode's own reader would buffer them without limit. */
function unframed(socket: Duplex): Duplex {
  withoutDelay(socket);
  const pipe = new Duplex({
    read: () => socket.resume(),
    write: (bytes: Buffer, _encoding, done) => socket.write(bytes, done),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  let unread: Buffer = Buffer.alloc(0);
  socket.on("data", (bytes: Buffer) => {
    unread = takeFrames(Buffer.concat([unread, bytes]), (part) => pipe.push(part) || socket.pause());
  });
  for (const event of ["end", "error", "close"]) socket.on(event, () => pipe.destroy());
  return pipe.on("error", () => undefined);
}

/** Passes on the content of each whole frame, and returns what is left. */
function takeFrames(bytes: Buffer, take: (content: Buffer) => unknown): Buffer {
  let rest = bytes;
  while (rest.length >= FRAME_HEADER_BYTES) {
    const end = FRAME_HEADER_BYTES + rest.readUInt32BE(4);
    if (rest.length < end) break;
    take(rest.subarray(FRAME_HEADER_BYTES, end));
    rest = rest.subarray(end);
  }
  return rest;
}
