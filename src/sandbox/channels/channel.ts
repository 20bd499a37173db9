import type { Duplex } from "node:stream";
import { type SandboxError, SandboxLost } from "../sandbox.ts";

const NUL = Buffer.of(0);
const MAX_FIELD_BYTES = 4 * 2 ** 20;

export function sandboxGone(): SandboxError {
  return new SandboxLost("The sandbox has stopped. Its workspace is kept.");
}

/** A conversation in NUL-ended fields with a bash program on a pipe. */
export class Channel {
  private readonly chunks: AsyncIterator<Buffer, undefined>;
  private unread: Buffer = Buffer.alloc(0);
  private lastTurn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly pipe: Duplex,
    program: string,
  ) {
    this.chunks = pipe[Symbol.asyncIterator]() as AsyncIterator<Buffer, undefined>;
    pipe.write(`IFS= read -rd '' program && eval "$program"\n${program}\0`);
  }

  /** Runs one exchange after those before it. */
  turn<T>(exchange: () => Promise<T>): Promise<T> {
    const result = this.lastTurn.then(exchange);
    this.lastTurn = result.catch(() => undefined);
    return result;
  }

  send(...fields: string[]): void {
    this.pipe.write(`${fields.join("\0")}\0`);
  }

  sendBytes(bytes: Buffer): Promise<void> {
    return new Promise((resolve, reject) => {
      this.pipe.write(bytes, (error) => (error ? reject(sandboxGone()) : resolve()));
    });
  }

  async readField(): Promise<string> {
    const parts: Buffer[] = [];
    let size = 0;
    await this.readUntil(NUL, (part) => {
      size += part.length;
      if (size <= MAX_FIELD_BYTES) parts.push(part);
    });
    return Buffer.concat(parts).toString();
  }

  /** Passes on everything before `end`, no faster than `take` accepts it. */
  async readUntil(end: Buffer, take?: (part: Buffer) => Promise<void> | void): Promise<void> {
    for (;;) {
      const found = this.unread.indexOf(end);
      const length = found >= 0 ? found : Math.max(0, this.unread.length - end.length + 1);
      if (length > 0) await take?.(this.unread.subarray(0, length));
      this.unread = this.unread.subarray(found >= 0 ? found + end.length : length);
      if (found >= 0) return;

      const next = await this.chunks.next().catch(() => undefined);
      if (!next?.value) throw sandboxGone();
      this.unread = Buffer.concat([this.unread, next.value]);
    }
  }
}
