import type { ServerResponse } from "node:http";
import { setImmediate, setTimeout } from "node:timers/promises";
import { ApiError } from "./errors.ts";
import { newId, type Output } from "./generation.ts";
import type { Fault } from "./script.ts";
import type { Answer } from "./service.ts";

const OVERLOADED = 529;

const PING = { type: "ping" };
const UNKNOWN_EVENT = { type: "future_event", note: "Clients must ignore events that they do not know." };
const SERVED_BY = { service_tier: "standard", inference_geo: "global" };

/** Whole characters only: half a surrogate pair would not survive as JSON on the real wire. */
const FRAGMENT = /.{1,12}/gsu;

interface StreamEvent {
  type: string;
  [field: string]: unknown;
}

/** Writes one answer or error to the connection, with the faults that the script asked for. */
export class Responder {
  private readonly requestId = newId("req");
  private readonly disconnect = new AbortController();
  readonly signal = this.disconnect.signal;

  constructor(
    private readonly response: ServerResponse,
    private readonly paceMs: number,
    private readonly onStatus: (status: number) => void,
  ) {
    response.setHeader("request-id", this.requestId);
    response.on("close", () => {
      if (!response.writableEnded) this.disconnect.abort();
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
    if (answer.stream) await this.stream(this.applyFault(streamEvents(answer), fault), chunkBytes);
    else if (!fault) return this.json(wholeMessage(answer));
    else if (fault.type === "error_event") return this.error(new ApiError(fault.status ?? OVERLOADED));

    if (fault?.type === "stall") return;
    if (fault?.type === "reset" || !answer.stream) this.reset();
    else this.response.end();
  }

  private applyFault(events: StreamEvent[], fault: Fault | undefined): StreamEvent[] {
    if (!fault || fault.type === "http") return events;
    if (fault.type === "no_message_stop") return events.slice(0, -1);
    const before = events.slice(0, fault.after ?? Math.ceil(events.length / 2));
    if (fault.type !== "error_event") return before;
    return [...before, new ApiError(fault.status ?? OVERLOADED).body(this.requestId)];
  }

  private async stream(events: StreamEvent[], chunkBytes: number | undefined): Promise<void> {
    if (events.length === 0) return;
    this.begin(200, "text/event-stream; charset=utf-8");
    if (this.paceMs === 0) return this.write(events.map(serverSentEvent).join(""), chunkBytes);
    for (const event of events) {
      if (event.type === "content_block_delta") await setTimeout(this.paceMs, null, { signal: this.signal });
      await this.write(serverSentEvent(event), chunkBytes);
    }
  }

  private async write(text: string, chunkBytes = Infinity): Promise<void> {
    const bytes = Buffer.from(text);
    const step = Math.max(1, chunkBytes);
    for (let at = 0; at < bytes.length; at += step) {
      this.response.write(bytes.subarray(at, at + step));
      // Flushes the chunk by itself, before the next one or a reset.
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

/** The body of a response that is not streamed. */
function wholeMessage({ head, outputs, ending, usage }: Answer): object {
  const content = outputs.map(({ block }) => block);
  return {
    ...head,
    type: "message",
    role: "assistant",
    content,
    ...ending,
    usage: { ...usage, ...SERVED_BY },
  };
}

function streamEvents(answer: Answer): StreamEvent[] {
  const { outputs, ending, usage, reply } = answer;
  const opening = {
    ...wholeMessage(answer),
    content: [],
    stop_reason: null,
    stop_sequence: null,
    stop_details: null,
    usage: {
      ...usage,
      ...SERVED_BY,
      output_tokens: Math.min(1, usage.output_tokens),
      output_tokens_details: undefined,
      server_tool_use: undefined,
    },
  };
  const events: StreamEvent[] = [
    { type: "message_start", message: opening },
    ...outputs.flatMap((output, index) => blockEvents(output, index, reply.noisy ?? false)),
    { type: "message_delta", delta: ending, usage: { ...usage, cache_creation: undefined } },
    { type: "message_stop" },
  ];
  if (reply.noisy) return events.flatMap((event) => [PING, UNKNOWN_EVENT, event]);
  return events.toSpliced(2, 0, PING);
}

function serverSentEvent(event: StreamEvent): string {
  return `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`;
}

function blockEvents(output: Output, index: number, noisy: boolean): StreamEvent[] {
  const split = (text: string): string[] =>
    (text.match(FRAGMENT) ?? []).flatMap((fragment) => (noisy ? [fragment, ""] : [fragment]));
  const { start, deltas } = splitBlock(output, split);
  const staysOpen = output.cut && output.block.type === "tool_use";
  return [
    { type: "content_block_start", index, content_block: start },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    ...(staysOpen ? [] : [{ type: "content_block_stop", index }]),
  ];
}

function splitBlock(
  { block, json = "" }: Output,
  split: (text: string) => string[],
): { start: object; deltas: object[] } {
  switch (block.type) {
    case "text":
      return {
        start: { ...block, text: "", ...(block.citations && { citations: [] }) },
        deltas: [
          ...(block.citations ?? []).map((citation) => ({ type: "citations_delta", citation })),
          ...split(block.text).map((text) => ({ type: "text_delta", text })),
        ],
      };
    case "redacted_thinking":
    case "web_search_tool_result":
      return { start: block, deltas: [] };
    case "thinking": {
      const fragments = block.thinking === "" ? [] : [...split(block.thinking), ""];
      const deltas = fragments.map((thinking) => ({ type: "thinking_delta", thinking }));
      const signature = { type: "signature_delta", signature: block.signature };
      return { start: { ...block, thinking: "", signature: "" }, deltas: [...deltas, signature] };
    }
    case "server_tool_use":
    case "tool_use": {
      const fragments = json === "{}" ? [""] : ["", ...split(json)];
      const deltas = fragments.map((partial_json) => ({ type: "input_json_delta", partial_json }));
      return { start: { ...block, input: {} }, deltas };
    }
  }
}
