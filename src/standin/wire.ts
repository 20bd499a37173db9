import type { ServerResponse } from "node:http";
import { setImmediate, setTimeout } from "node:timers/promises";
import { ApiError } from "./errors.ts";
import { type StreamEvent, streamEvents, wholeMessage } from "./events.ts";
import { newId } from "./ids.ts";
import type { Fault } from "./script.ts";
import type { Answer } from "./service.ts";

const OVERLOADED = 529;

/** One response: puts answers and errors on the connection, with the faults that the script asked for. */
export class Wire {
  private readonly requestId = newId("req");
  private readonly hangUp = new AbortController();
  readonly signal = this.hangUp.signal;

  constructor(
    private readonly response: ServerResponse,
    private readonly paceMs: number,
    private readonly onStatus: (status: number) => void,
  ) {
    response.setHeader("request-id", this.requestId);
    response.on("close", () => {
      if (!response.writableEnded) this.hangUp.abort();
    });
  }

  json(body: object, status = 200): void {
    this.begin(status, "application/json");
    this.response.end(JSON.stringify(body));
  }

  error(error: ApiError): void {
    if (this.response.headersSent) return this.reset();
    if (error.details.retryAfter !== undefined)
      this.response.setHeader("retry-after", error.details.retryAfter);
    this.json(error.body(this.requestId), error.status);
  }

  async answer(answer: Answer): Promise<void> {
    const { fault, chunkBytes } = answer.reply;
    if (answer.stream) await this.stream(this.surviving(streamEvents(answer), fault), chunkBytes);
    else if (!fault) return this.json(wholeMessage(answer));
    else if (fault.type === "error_event") return this.error(new ApiError(fault.status ?? OVERLOADED));

    if (fault?.type === "stall") return;
    if (fault?.type === "reset" || !answer.stream) this.reset();
    else this.response.end();
  }

  private surviving(events: StreamEvent[], fault: Fault | undefined): StreamEvent[] {
    if (!fault || fault.type === "http") return events;
    if (fault.type === "no_message_stop") return events.slice(0, -1);
    const before = events.slice(0, fault.after ?? Math.ceil(events.length / 2));
    if (fault.type !== "error_event") return before;
    return [...before, new ApiError(fault.status ?? OVERLOADED).body(this.requestId)];
  }

  private async stream(events: StreamEvent[], chunkBytes: number | undefined): Promise<void> {
    if (events.length === 0) return;
    this.begin(200, "text/event-stream; charset=utf-8");
    if (this.paceMs === 0) return this.write(events.map(frame).join(""), chunkBytes);
    for (const event of events) {
      if (event.type === "content_block_delta") await setTimeout(this.paceMs, null, { signal: this.signal });
      await this.write(frame(event), chunkBytes);
    }
  }

  private async write(text: string, chunkBytes = Infinity): Promise<void> {
    const bytes = Buffer.from(text);
    const step = Math.max(1, chunkBytes);
    for (let at = 0; at < bytes.length; at += step) {
      this.response.write(bytes.subarray(at, at + step));
      // Lets the chunk leave by itself, ahead of the next one or of a reset.
      await setImmediate(null, { signal: this.signal });
    }
  }

  private begin(status: number, contentType: string): void {
    this.onStatus(status);
    this.response.writeHead(status, { "content-type": contentType });
  }

  private reset(): void {
    this.response.socket?.resetAndDestroy();
  }
}

function frame(event: StreamEvent): string {
  return `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
}
