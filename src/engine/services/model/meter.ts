import Anthropic from "@anthropic-ai/sdk";
import type { MessageStream } from "@anthropic-ai/sdk/lib/MessageStream";
import type { Bill, Price } from "../../../protocol/values.ts";
import { billOf } from "./prices.ts";
import type { Delivery } from "./watchful-fetch.ts";

export type ModelRequest = Omit<Anthropic.MessageCreateParamsNonStreaming, "stream">;
export type Counts = Partial<Anthropic.Usage>;

const BYTES_PER_OUTPUT_TOKEN = 4;

/** Sends one request, with no retry, and knows what it may have cost however it ends. */
export class Meter {
  readonly #messages: Anthropic.Messages;
  readonly #delivery: Delivery = { accepted: false };
  #message: Anthropic.Message | undefined;
  #streamedBytes = 0;

  constructor(messages: Anthropic.Messages) {
    this.#messages = messages;
  }

  stream(request: ModelRequest, options: Anthropic.RequestOptions): MessageStream {
    return this.#messages.stream(request, this.#watched(options)).on("streamEvent", (event, snapshot) => {
      this.#message = snapshot;
      // The snapshot leaves out a tool call's unfinished input, which can be most of a reply.
      if (event.type === "content_block_delta")
        this.#streamedBytes += Buffer.byteLength(outputIn(event.delta));
    });
  }

  async create(request: ModelRequest, options: Anthropic.RequestOptions): Promise<Anthropic.Message> {
    return (this.#message = await this.#messages.create(request, this.#watched(options)));
  }

  /** As the service counted it. Where it did not, `prompt` stands in, and the output that arrived. */
  bill(model: string, prices: Record<string, Price>, prompt: () => Counts): Bill {
    const usage: Counts = this.#message?.usage ?? {};
    const counted = [usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens];
    const counts = counted.some((tokens) => (tokens ?? 0) > 0) ? usage : { ...usage, ...prompt() };
    // The service only counts output and searches at the end.
    if (this.#message?.stop_reason && (usage.output_tokens ?? 0) > 0) return billOf(model, prices, counts);
    const searches = this.#message?.content.filter(({ type }) => type === "server_tool_use").length ?? 0;
    const streamed = Math.ceil(this.#streamedBytes / BYTES_PER_OUTPUT_TOKEN);
    return billOf(model, prices, {
      ...counts,
      output_tokens: Math.max(usage.output_tokens ?? 0, streamed),
      server_tool_use: { web_fetch_requests: 0, web_search_requests: searches },
    });
  }

  /** Whether a request that failed with `error` may be billed: it reached the service, which did not turn it down. */
  mayHaveCost(error: unknown): boolean {
    const turnedDown = error instanceof Anthropic.APIError && Boolean(error.type);
    return this.#message !== undefined || (this.#delivery.accepted && !turnedDown);
  }

  #watched(options: Anthropic.RequestOptions): Anthropic.RequestOptions {
    // The SDK hands these to our fetch as they are.
    const fetchOptions = { delivery: this.#delivery } as Anthropic.RequestOptions["fetchOptions"];
    return { ...options, fetchOptions };
  }
}

function outputIn(delta: Anthropic.RawContentBlockDelta): string {
  if (delta.type === "text_delta") return delta.text;
  if (delta.type === "thinking_delta") return delta.thinking;
  return delta.type === "input_json_delta" ? delta.partial_json : "";
}
