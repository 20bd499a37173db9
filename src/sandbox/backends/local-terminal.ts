import { closeSync, constants, openSync, writeSync } from "node:fs";
import { Duplex } from "node:stream";
import { ReadStream } from "node:tty";
import { RESTING_SIZE, type Terminal } from "../backend.ts";

const RETRY_WRITE_MS = 5;

/** node-pty's own wrappers cannot give a child a terminal and pipes together. */
interface NativePty {
  open(cols: number, rows: number): { master: number; slave: number; pty: string };
  resize(fd: number, cols: number, rows: number): void;
}

/** Opens a pseudo-terminal and hands its far end to `start`, as a descriptor for a child process. */
export async function openLocalTerminal<T>(start: (fd: number) => T): Promise<[Terminal, T]> {
  const { native } = (await import("node-pty")) as unknown as { native: NativePty };
  const { master, slave, pty } = native.open(RESTING_SIZE.cols, RESTING_SIZE.rows);
  const stream = masterStream(master);
  const terminal: Terminal = {
    stream,
    resize({ cols, rows }) {
      if (!stream.destroyed) native.resize(master, cols, rows);
      return Promise.resolve();
    },
  };
  // Opened anew because node-pty's descriptor does not block, which programs do not expect.
  const fd = openSync(pty, constants.O_RDWR | constants.O_NOCTTY);
  closeSync(slave);
  try {
    return [terminal, start(fd)];
  } finally {
    closeSync(fd);
  }
}

function masterStream(fd: number): Duplex {
  const reader = new ReadStream(fd);
  // Node's own terminal streams would block the whole engine while a program does not read its input.
  const write = (bytes: Buffer, done: (error?: Error) => void): void => {
    let written = 0;
    try {
      if (reader.destroyed) return done();
      written = writeSync(fd, bytes);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") return done(error as Error);
    }
    if (written === bytes.length) done();
    else setTimeout(write, RETRY_WRITE_MS, bytes.subarray(written), done);
  };
  const stream = new Duplex({
    read: () => reader.resume(),
    write: (bytes: Buffer, _encoding, done) => write(bytes, done),
    destroy(error, done) {
      reader.destroy();
      done(error);
    },
  });
  reader.on("data", (bytes) => stream.push(bytes) || reader.pause());
  // Reading fails with EIO once the last process has closed the terminal.
  for (const event of ["error", "close"]) reader.on(event, () => stream.destroy());
  return stream.on("error", () => undefined);
}
