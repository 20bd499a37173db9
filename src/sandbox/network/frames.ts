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

export interface Frame {
  type: string;
  id: number;
  payload: Buffer;
}

export const MAX_PAYLOAD = 64 * 1024;
/** Data frames in flight, per connection and direction. Counting bytes would let tiny frames pile up. */
export const WINDOW = 8;
/** Open connections, for each side that opens them. */
export const MAX_CONNECTIONS = 256;

const HEADER = 9;

export function encodeFrame(type: string, id: number, content: Buffer | number = Buffer.alloc(0)): Buffer {
  const length = typeof content === "number" ? 4 : content.length;
  const frame = Buffer.allocUnsafe(HEADER + length);
  frame.write(type, "latin1");
  frame.writeUInt32BE(id, 1);
  frame.writeUInt32BE(length, 5);
  if (typeof content === "number") frame.writeUInt32BE(content, HEADER);
  else content.copy(frame, HEADER);
  return frame;
}

export class FrameDecoder {
  private unread: Buffer = Buffer.alloc(0);

  /** Yields the frames that this chunk completes. Throws on one that is too long. */
  *decode(chunk: Buffer): Generator<Frame> {
    this.unread = this.unread.length > 0 ? Buffer.concat([this.unread, chunk]) : chunk;
    while (this.unread.length >= HEADER) {
      const bytes = this.unread;
      const end = HEADER + bytes.readUInt32BE(5);
      if (end > HEADER + MAX_PAYLOAD) throw new Error("a frame is too long");
      if (end > bytes.length) return;
      this.unread = bytes.subarray(end);
      yield {
        type: bytes.toString("latin1", 0, 1),
        id: bytes.readUInt32BE(1),
        payload: bytes.subarray(HEADER, end),
      };
    }
  }
}
