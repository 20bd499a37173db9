// What carries messages to and from a server.
import { finished } from "node:stream";
import {
  isJSONRPCRequest,
  type JSONRPCMessage,
  parseJSONRPCMessage,
  serializeMessage,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import type { PipedProcess } from "../../../sandbox/piped-process.ts";
import { isRecord, parseJson } from "../../base/json.ts";

export const MAX_MESSAGE_MEGABYTES = 32;
export const MAX_MESSAGE_BYTES = MAX_MESSAGE_MEGABYTES * 2 ** 20;
const NEWLINE = 0x0a;

/** The `data` of an error that stands in for an answer which never came. */
export const NO_ANSWER = Symbol("no answer");

/** The stdio transport, for a process that pitwall has started itself: the SDK's own can only spawn on the host. */
export class PipeTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** Why pitwall ended the process, if it did. */
  private problem = "";
  private unread: Buffer[] = [];
  private unreadBytes = 0;

  constructor(private readonly process: PipedProcess) {}

  start(): Promise<void> {
    const { stream } = this.process;
    stream.on("data", (bytes: Buffer) => this.receive(bytes));
    finished(stream, { writable: false }, () => {
      this.onclose?.();
      void this.close();
    });
    return Promise.resolve();
  }

  send(message: JSONRPCMessage): Promise<void> {
    const { stream } = this.process;
    stream.write(serializeMessage(message));
    if (stream.writableLength > MAX_MESSAGE_BYTES)
      this.stopFor(`leaving over ${MAX_MESSAGE_MEGABYTES} MB of its input unread`);
    return Promise.resolve();
  }

  close(): Promise<void> {
    return this.process.stop();
  }

  /** Sentences to follow an error. */
  async diagnosis(): Promise<string> {
    const printed = await this.process.errorOutput();
    return this.problem + (printed ? ` It printed: ${printed}` : "");
  }

  private receive(bytes: Buffer): void {
    for (let end; (end = bytes.indexOf(NEWLINE)) >= 0; bytes = bytes.subarray(end + 1)) {
      const message = messageIn(Buffer.concat([...this.unread, bytes.subarray(0, end)]).toString());
      [this.unread, this.unreadBytes] = [[], 0];
      if (message) this.onmessage?.(message);
    }
    this.unread.push(bytes);
    if ((this.unreadBytes += bytes.length) > MAX_MESSAGE_BYTES)
      this.stopFor(`a message of over ${MAX_MESSAGE_MEGABYTES} MB`);
  }

  private stopFor(cause: string): void {
    this.problem = ` It was stopped for ${cause}.`;
    void this.close();
  }
}

/** Many servers print banners and logs among their messages, some with no line end. */
function messageIn(line: string): JSONRPCMessage | undefined {
  const value =
    parseJson(line) ?? parseJson(line.slice(Math.max(0, line.search(/\{\s*"(jsonrpc|id|result)"/))));
  if (!isRecord(value)) return undefined;
  const { jsonrpc, id, method, result, error } = value;
  // The SDK would drop an answer that has `"error": null` or a stray key, and the call would wait in vain.
  const answer = error ? { jsonrpc, id, error } : { jsonrpc, id, result: result ?? {} };
  try {
    return parseJSONRPCMessage(method === undefined ? answer : value);
  } catch {
    if (jsonrpc !== "2.0" || method !== undefined || typeof id !== "number") return undefined;
    return noAnswer(id, `Its answer is not valid JSON-RPC: ${line}`);
  }
}

/** Fails a request whose stream ends without an answer, which the SDK would wait for until its time limit. */
export class HttpTransport extends StreamableHTTPClientTransport {
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport["send"]>): Promise<void> {
    if (!isJSONRPCRequest(message) || options?.onRequestStreamEnd) return super.send(message, options);
    // After an answer, the client no longer knows the id and ignores this.
    const onRequestStreamEnd = (): void =>
      this.onmessage?.(noAnswer(message.id, "The connection ended before its answer"));
    return super.send(message, { ...options, onRequestStreamEnd });
  }
}

/** The SDK holds a whole message in memory. A stream of events may go on for ever, so each event counts alone. */
export function withMessageLimit(response: Response): Response {
  const isStream = response.headers.get("content-type")?.includes("text/event-stream");
  let size = 0;
  const limit = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      const endsEvent = isStream && /\n\r?\n|\r\r/.test(Buffer.from(chunk).toString("latin1"));
      size = (endsEvent ? 0 : size) + chunk.length;
      if (size > MAX_MESSAGE_BYTES) throw new Error(`It sent a message of over ${MAX_MESSAGE_MEGABYTES} MB`);
      stream.enqueue(chunk);
    },
  });
  const limited = new Response(response.body?.pipeThrough(limit), response);
  return Object.defineProperty(limited, "url", { value: response.url });
}

function noAnswer(id: string | number, message: string): JSONRPCMessage {
  return { jsonrpc: "2.0", id, error: { code: -32000, message, data: NO_ANSWER } };
}
