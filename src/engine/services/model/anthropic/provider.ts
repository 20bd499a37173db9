import Anthropic from "@anthropic-ai/sdk";
import type { Delivery } from "../http-fetch.ts";
import type { Block } from "../messages.ts";
import type {
  CallOptions,
  ModelCall,
  ModelProvider,
  ModelRequest,
  Reply,
  StopReason,
  TokenCounts,
} from "../provider.ts";
import { classifyError } from "./errors.ts";
import { encodePrompt, encodeRequest } from "./request.ts";

/**
 * The short TTL. The hour's costs 60% more on every token written, while keeping the short one
 * alive costs a read every few minutes, and only in the rare turns that take that long.
 */
const CACHE_TTL_MS = 5 * 60_000;
const BYTES_PER_OUTPUT_TOKEN = 4;
const BUCKETS = ["requests", "tokens", "input-tokens", "output-tokens"] as const;
const WEB_SEARCH = { type: "web_search_20250305", name: "web_search", max_uses: 5 };

const STOP_REASONS: Partial<Record<Anthropic.StopReason, StopReason>> = {
  end_turn: "end_turn",
  tool_use: "tool_use",
  max_tokens: "max_tokens",
  pause_turn: "pause_turn",
  refusal: "refusal",
  model_context_window_exceeded: "context_exceeded",
  schema_enforcement_failed: "invalid_tool_call",
};

/** The Messages API: Anthropic's own service, or any server that speaks it. */
export const ANTHROPIC: ModelProvider = {
  capabilities: ({ plain, webSearch }) => ({
    thinking: plain ? null : { type: "adaptive", display: "summarized" },
    tools: webSearch && !plain ? [WEB_SEARCH] : [],
    caches: !plain,
    cacheTtlMs: CACHE_TTL_MS,
    cacheStepTokens: 0,
    outputTokens: plain ? { usual: 8192, most: 8192 } : { usual: 32_000, most: 128_000 },
  }),

  connect({ env, baseUrl: baseURL, headers: defaultHeaders, fetch }) {
    // The warehouse makes its spans from the journal.
    const { messages } = new Anthropic({
      apiKey: env.ANTHROPIC_API_KEY?.trim() || null,
      authToken: env.ANTHROPIC_AUTH_TOKEN?.trim() || null,
      defaultHeaders,
      baseURL,
      maxRetries: 0,
      fetch,
      openTelemetry: false,
    });
    return Promise.resolve({
      stream: (request, options) => stream(messages, request, options),
      warm: (request, options) => warm(messages, request, options),
    });
  },

  encodePrompt,
  classifyError,

  rateLimitsIn: (headers) =>
    BUCKETS.map((name) => {
      const field = (suffix: string): string => headers.get(`anthropic-ratelimit-${name}-${suffix}`) ?? "";
      const [limit, remaining] = [parseFloat(field("limit")), parseFloat(field("remaining"))];
      return { name, limit, remaining, resetAt: Date.parse(field("reset")) };
    }),
};

/** What is known of a request so far, which is all there is to bill by if it breaks off. */
class Progress implements Delivery {
  accepted = false;
  message: Anthropic.Message | undefined;
  streamedBytes = 0;

  requestOptions({ signal, headers }: CallOptions): Anthropic.RequestOptions {
    // The SDK hands these to our fetch as they are.
    return { signal, headers, fetchOptions: { delivery: this } as Anthropic.RequestOptions["fetchOptions"] };
  }

  call<Result>(result: Promise<Result>): ModelCall<Result> {
    return {
      result,
      usage: () => this.#usage(),
      mayBeBilled: (error) =>
        this.message !== undefined || (this.accepted && !(error instanceof Anthropic.APIError && error.type)),
    };
  }

  #usage(): TokenCounts {
    const counts = countsOf(this.message?.usage);
    // The service only counts output and searches at the end.
    if (this.message?.stop_reason && (counts.output ?? 0) > 0) return counts;
    return {
      ...counts,
      output: Math.max(counts.output ?? 0, Math.ceil(this.streamedBytes / BYTES_PER_OUTPUT_TOKEN)),
      searches: this.message?.content.filter(({ type }) => type === "server_tool_use").length,
    };
  }
}

function stream(messages: Anthropic.Messages, request: ModelRequest, options: CallOptions): ModelCall<Reply> {
  const { onStart, onText } = options;
  const progress = new Progress();
  const events = messages
    .stream(encodeRequest(request), progress.requestOptions(options))
    .on("streamEvent", (event, snapshot) => {
      progress.message = snapshot;
      // The snapshot leaves out a tool call's unfinished input, which can be most of a reply.
      if (event.type === "content_block_delta")
        progress.streamedBytes += Buffer.byteLength(outputIn(event.delta));
    });
  if (onStart) events.once("streamEvent", onStart);
  if (onText)
    events.on("text", (delta) => onText(delta, false)).on("thinking", (delta) => onText(delta, true));
  return progress.call(events.finalMessage().then(replyOf));
}

function warm(messages: Anthropic.Messages, request: ModelRequest, options: CallOptions): ModelCall<unknown> {
  const progress = new Progress();
  const sent = messages.create(encodeRequest({ ...request, maxTokens: 0 }), progress.requestOptions(options));
  return progress.call(sent.then((message) => (progress.message = message)));
}

export function countsOf(usage: Partial<Anthropic.Usage> | undefined): TokenCounts {
  return {
    input: usage?.input_tokens,
    cacheRead: usage?.cache_read_input_tokens ?? undefined,
    cacheWrite: usage?.cache_creation_input_tokens ?? undefined,
    output: usage?.output_tokens,
    searches: usage?.server_tool_use?.web_search_requests,
  };
}

function outputIn(delta: Anthropic.RawContentBlockDelta): string {
  if (delta.type === "text_delta") return delta.text;
  if (delta.type === "thinking_delta") return delta.thinking;
  return delta.type === "input_json_delta" ? delta.partial_json : "";
}

function replyOf({ content, stop_reason: stop, stop_details: details }: Anthropic.Message): Reply {
  return {
    content: sendable(content),
    stopReason: (stop && STOP_REASONS[stop]) ?? "other",
    refusal: details?.explanation ?? details?.category ?? undefined,
  };
}

/**
 * The service sends empty text blocks and broken Unicode, and refuses both in a request.
 * Thinking is signed over all that precedes it, so what follows a repaired block goes too.
 */
function sendable(content: Anthropic.ContentBlock[]): Block[] {
  const isBlank = (block: Anthropic.ContentBlock): boolean =>
    block.type === "text" && block.text.trim() === "";
  const repaired = content.findIndex((block) => isBlank(block) || hasLoneSurrogate(block));
  const hasStaleSignature = ({ type }: Anthropic.ContentBlock, index: number): boolean =>
    repaired >= 0 && index >= repaired && (type === "thinking" || type === "redacted_thinking");
  return content.filter((block, index) => !isBlank(block) && !hasStaleSignature(block, index)) as Block[];
}

function hasLoneSurrogate(value: unknown): boolean {
  if (typeof value === "string") return !value.isWellFormed();
  return typeof value === "object" && value !== null && Object.entries(value).flat().some(hasLoneSurrogate);
}
