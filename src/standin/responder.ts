import type { ServerResponse } from "node:http";
import { setImmediate, setTimeout } from "node:timers/promises";
import { ApiError } from "./errors.ts";
import { newId } from "./generation.ts";
import type { Front } from "./host.ts";
import type { Fault } from "./script.ts";
import type { Answer } from "./service.ts";

const OVERLOADED = 529;

export const EVENT_STREAM = "text/event-stream; charset=utf-8";

/** Whole characters only: half a surrogate pair would not survive as JSON on the real wire. */
const FRAGMENT = /.{1,12}/gsu;

export interface StreamEvent {
  type: string;
  [field: string]: unknown;
}

/** One event, as it is on the wire. */
export interface Frame {
  data: string | Buffer;
  /** How many times `paceMs` passes before it. */
  paces?: number;
}

/** An answer in one provider's form. */
export interface Encoding {
  /** Of the stream. */
  contentType: string;
  /** The body of a response that is not streamed. */
  whole(): object;
  frames(): Frame[];
  /** How many of the last frames tell a client that the reply is whole. */
  closingFrames: number;
  /** An error inside a stream, after `sent` frames. */
  failure(error: ApiError, requestId: string, sent: number): Frame[];
}

export interface ErrorResponse {
  status: number;
  body: object;
  headers?: Record<string, string>;
}

/** Writes one answer or error to the connection, with the faults that the script asked for. */
export class Responder {
  private readonly requestId = newId("req");
  private readonly disconnect = new AbortController();
  readonly signal = this.disconnect.signal;

  constructor(
    private readonly response: ServerResponse,
    private readonly paceMs: number,
    private readonly front: Pick<Front, "errorResponse" | "responseHeaders">,
    private readonly onStatus: (status: number) => void,
  ) {
    response.on("close", () => {
      if (!response.writableEnded) this.disconnect.abort();
    });
  }

  json(body: object, status = 200, headers: Record<string, string> = {}): void {
    this.begin(status, { "content-type": "application/json", ...headers });
    this.response.end(JSON.stringify(body));
  }

  error(error: ApiError): void {
    if (this.response.headersSent) return this.reset();
    const { body, status, headers } = this.front.errorResponse(error, this.requestId);
    this.json(body, status, headers);
  }

  async answer({ reply, stream }: Answer, encoding: Encoding): Promise<void> {
    const { fault, chunkBytes } = reply;
    if (stream) await this.stream(this.applyFault(encoding, fault), encoding.contentType, chunkBytes);
    else if (!fault) return this.json(encoding.whole());
    else if (fault.type === "error_event") return this.error(new ApiError(fault.status ?? OVERLOADED));

    if (fault?.type === "stall") return;
    if (fault?.type === "reset" || !stream) this.reset();
    else this.response.end();
  }

  private applyFault(encoding: Encoding, fault: Fault | undefined): Frame[] {
    const frames = encoding.frames();
    if (!fault || fault.type === "http") return frames;
    const unfinished = frames.slice(0, -encoding.closingFrames);
    if (fault.type === "no_message_stop") return unfinished.length > 0 ? unfinished : [{ data: "" }];
    const before = frames.slice(0, fault.after ?? Math.min(unfinished.length, Math.ceil(frames.length / 2)));
    if (fault.type !== "error_event") return before;
    const error = new ApiError(fault.status ?? OVERLOADED);
    return [...before, ...encoding.failure(error, this.requestId, before.length)];
  }

  private async stream(frames: Frame[], contentType: string, chunkBytes: number | undefined): Promise<void> {
    if (frames.length === 0) return;
    this.begin(200, { "content-type": contentType });
    if (this.paceMs === 0) return this.write(frames, chunkBytes);
    for (const frame of frames) {
      if (frame.paces) await setTimeout(this.paceMs * frame.paces, null, { signal: this.signal });
      await this.write([frame], chunkBytes);
    }
  }

  private async write(frames: Frame[], chunkBytes = Infinity): Promise<void> {
    const bytes = Buffer.concat(frames.map(({ data }) => Buffer.from(data)));
    const step = Math.max(1, chunkBytes);
    for (let at = 0; at < bytes.length; at += step) {
      this.response.write(bytes.subarray(at, at + step));
      // Flushes the chunk by itself, before the next one or a reset.
      await setImmediate(null, { signal: this.signal });
    }
  }

  private begin(status: number, headers: Record<string, string>): void {
    this.onStatus(status);
    this.response.writeHead(status, { ...this.front.responseHeaders(status, this.requestId), ...headers });
  }

  private reset(): void {
    this.response.socket?.resetAndDestroy();
  }
}

export function namedEvent(event: StreamEvent): string {
  return `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
}

export function fragmentsOf(text: string, noisy = false): string[] {
  return (text.match(FRAGMENT) ?? []).flatMap((fragment) => (noisy ? [fragment, ""] : [fragment]));
}

export function retryAfterHeader({ details }: ApiError): Record<string, string> {
  return details.retryAfter === undefined ? {} : { "retry-after": String(details.retryAfter) };
}
