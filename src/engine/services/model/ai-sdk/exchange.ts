import { ReadableStream } from "node:stream/web";
import { parseJson, wellFormed } from "../../../base/json.ts";
import { causesOf } from "../errors.ts";
import type { Delivery } from "../http-fetch.ts";
import type { CallOptions } from "../provider.ts";
import type { Endpoint } from "./adapter.ts";
import { failureIn, ServiceError } from "./errors.ts";

/** Enough of a stream's end to hold its `[DONE]` line, and a comment after it. */
const TAIL_BYTES = 256;

type Chunks = AsyncIterable<Uint8Array> | Uint8Array[];

/** The HTTP side of one model request. It stands between a library and the engine's fetch. */
export class Exchange implements Delivery {
  accepted = false;
  private hasSent = false;
  private tail = Buffer.alloc(0);

  constructor(
    private readonly endpoint: Endpoint,
    private readonly headers: CallOptions["headers"],
  ) {}

  get sawDone(): boolean {
    return /^data: ?\[DONE\]/m.test(this.tail.toString());
  }

  readonly fetch: typeof fetch = async (url, init = {}) => {
    const headers = new Headers(init.headers);
    for (const [name, value] of Object.entries({ ...this.endpoint.headers, ...this.headers }))
      if (value !== null) headers.set(name, value);
    // A question about the server, such as its window.
    if (typeof init.body !== "string") return this.endpoint.fetch(url, { ...init, headers });

    // Google's library asks again by itself when a long reply can be continued. That would be past any budget check.
    if (this.hasSent) return new Response("");
    this.hasSent = true;
    const options: RequestInit & { delivery: Delivery } = {
      ...init,
      headers,
      body: wellFormed(init.body),
      delivery: this,
    };
    const response = await this.endpoint.fetch(url, options);
    if (!response.ok) throw refusalOf(response.status, await response.text());
    if (response.headers.get("content-type")?.includes("application/json")) return this.mislabelled(response);
    return this.streamed(response.body ?? []);
  };

  /** The error to report for one that was thrown. A library's own holds the whole request. */
  explain(error: unknown): unknown {
    const failure = causesOf(error)
      .map((link) => {
        if (link instanceof ServiceError) return link.failure;
        // OpenAI's library throws for an error that comes before any output.
        return link instanceof Error && "data" in link ? failureIn(link.data) : null;
      })
      .find(Boolean);
    if (!failure) return error;
    const { apiKey } = this.endpoint;
    // A local server takes any word for a key, and that word may also be part of its message.
    const message = apiKey.length < 12 ? failure.message : failure.message.replaceAll(apiKey, "[hidden]");
    return new ServiceError({ ...failure, message });
  }

  /** Some servers answer an error with status 200, and some call their event stream JSON. */
  private async mislabelled(response: Response): Promise<Response> {
    const text = await response.text();
    const whole = parseJson(text);
    if (whole === undefined) return this.streamed([Buffer.from(text)]);
    const failure = failureIn(whole) ?? { message: "the server answered without an event stream" };
    throw new ServiceError({ ...failure, status: failure.status ?? 400 });
  }

  /** The engine's fetch gives a Node stream, and the libraries take a web stream. */
  private streamed(chunks: Chunks): Response {
    return new Response(ReadableStream.from(this.watch(chunks)) as BodyInit);
  }

  private async *watch(chunks: Chunks): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      this.tail = Buffer.concat([this.tail, chunk.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
      yield chunk;
    }
  }
}

export function refusalOf(status: number, text: string): ServiceError {
  const body = parseJson(text);
  // Gemini can answer with a list of errors, and vLLM with one that has no wrapper.
  const [first] = [body].flat();
  const failure = failureIn(first) ?? failureIn({ error: first }) ?? { message: text.trim() || "no message" };
  return new ServiceError({ ...failure, status });
}
