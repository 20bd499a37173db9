import type Anthropic from "@anthropic-ai/sdk";
import type { ProviderName } from "../../../../protocol/providers.ts";
import { claudeModel } from "../catalog.ts";
import { withStreamedOutput } from "../cost.ts";
import type { Delivery, ModelInit } from "../http-fetch.ts";
import type { Block } from "../messages.ts";
import type {
  CallOptions,
  ModelApi,
  ModelCall,
  ModelProvider,
  ModelRequest,
  Reply,
  Service,
  StopReason,
  TokenCounts,
} from "../provider.ts";
import { anthropicAddress, anthropicClient, bedrockClient, type Messages, vertexClient } from "./clients.ts";
import { classifyError, EagerInputRefused, isAnswer } from "./errors.ts";
import { encodeAbridged, type EncodedRequest, encodePrompt, encodeRequest, thinkingOf } from "./request.ts";

/**
 * The short TTL. The hour's costs 60% more on every token written, while keeping the short one
 * alive costs a read every few minutes, and only in the rare turns that take that long.
 */
const CACHE_TTL_MS = 5 * 60_000;
const BUCKETS = ["requests", "tokens", "input-tokens", "output-tokens"] as const;
const WEB_SEARCH = { type: "web_search_20250305", name: "web_search", max_uses: 5 };

const BROKEN_CALL: Reply = { content: [], stopReason: "invalid_tool_call" };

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
  ...messagesProvider("anthropic", anthropicClient),
  address: anthropicAddress,
};
export const BEDROCK = messagesProvider("bedrock", bedrockClient);
export const VERTEX = messagesProvider("vertex", vertexClient);

function messagesProvider(
  provider: ProviderName,
  client: (service: Service) => Promise<Messages>,
): ModelProvider {
  return {
    capabilities({ name, plain, thinks, webSearch, baseUrl }) {
      const { outputTokens: most = 128_000, thinking } = claudeModel(name) ?? {};
      // Such a server may have a small window, and refuse a request whose output limit does not fit in it.
      const mayBeLocal = provider === "anthropic" && baseUrl !== null && !/claude/i.test(name);
      return {
        thinking: plain ? null : thinks === false ? { type: "disabled" } : { ...thinkingOf(name) },
        ...(!plain && { providerOptions: { eagerInput: true } }),
        tools: webSearch && !plain && provider !== "bedrock" ? [WEB_SEARCH] : [],
        caches: !plain,
        // A budget for thinking must be below the output limit, which is zero when warming.
        warms: thinking !== "budget",
        cacheTtlMs: CACHE_TTL_MS,
        cacheStepTokens: 0,
        outputTokens: plain
          ? { usual: 8192, most: 8192 }
          : mayBeLocal
            ? { usual: 8192, most: 32_000 }
            : { usual: Math.min(32_000, most), most },
      };
    },
    connect: async (service) => new MessagesApi(await client(service), provider),
    encodePrompt,
    classifyError: (error) => classifyError(provider, error),
    rateLimitsIn: (headers) =>
      BUCKETS.map((name) => {
        const field = (suffix: string): string => headers.get(`anthropic-ratelimit-${name}-${suffix}`) ?? "";
        const [limit, remaining] = [parseFloat(field("limit")), parseFloat(field("remaining"))];
        return { name, limit, remaining, resetAt: Date.parse(field("reset")) };
      }),
  };
}

class MessagesApi implements ModelApi {
  /** The models for which this server has refused `eager_input_streaming`. */
  readonly #notEager = new Set<string>();

  constructor(
    private readonly messages: Messages,
    private readonly provider: ProviderName,
  ) {}

  async lookUp(model: string, { signal, headers }: CallOptions): Promise<void> {
    if (this.provider !== "anthropic") return;
    const messages = [{ role: "user" as const, content: "Hello." }];
    await this.messages.countTokens?.({ model, messages }, { signal, headers });
  }

  stream(request: ModelRequest, options: CallOptions): ModelCall<Reply> {
    const { onStart, onText } = options;
    const { model } = request.answeredBy ?? request.prompt;
    const mayBeEager = !this.#notEager.has(model);
    const progress = new Progress();
    // By block. The SDK would make a whole object of JSON that is cut short or malformed.
    const inputs = new Map<number, string>();
    const { params, fill } = this.#encode(request, mayBeEager);
    const events = this.messages
      .stream(params, progress.requestOptions(options, fill))
      .on("streamEvent", (event, snapshot) => {
        progress.message = snapshot;
        if (event.type !== "content_block_delta") return;
        // The snapshot leaves out a tool call's unfinished input, which can be most of a reply.
        progress.streamedBytes += Buffer.byteLength(outputIn(event.delta));
        if (event.delta.type === "input_json_delta")
          inputs.set(event.index, (inputs.get(event.index) ?? "") + event.delta.partial_json);
      });
    if (onStart) events.once("streamEvent", onStart);
    if (onText)
      events.on("text", (delta) => onText(delta, false)).on("thinking", (delta) => onText(delta, true));
    const failed = (error: unknown): Reply => {
      if (mayBeEager && isAnswer(error) && error.message.includes("eager_input_streaming")) {
        this.#notEager.add(model);
        throw new EagerInputRefused();
      }
      const isSyntax = error instanceof Error && error.cause instanceof SyntaxError;
      if (isSyntax && hasUnreadableInput(progress.message)) return BROKEN_CALL;
      throw error;
    };
    return progress.call(events.finalMessage().then((message) => replyOf(message, inputs), failed));
  }

  warm(request: ModelRequest, options: CallOptions): ModelCall<unknown> {
    const progress = new Progress();
    const mayBeEager = !this.#notEager.has(request.prompt.model);
    const { params, fill } = this.#encode({ ...request, maxTokens: 0 }, mayBeEager);
    const sent = this.messages.create(params, progress.requestOptions(options, fill));
    return progress.call(sent.then((message) => (progress.message = message)));
  }

  #encode(request: ModelRequest, mayBeEager: boolean): EncodedRequest {
    // Bedrock's library signs the body that it has written.
    if (this.provider === "bedrock") return { params: encodeRequest(request, mayBeEager) };
    return encodeAbridged(request, mayBeEager);
  }
}

/** What is known of a request so far, which is all there is to bill by if it breaks off. */
class Progress implements Delivery {
  accepted = false;
  message: Anthropic.Message | undefined;
  streamedBytes = 0;

  requestOptions({ signal, headers }: CallOptions, fill: ModelInit["fill"]): Anthropic.RequestOptions {
    // The SDK hands these to our fetch as they are.
    const fetchOptions = { delivery: this, fill } as Anthropic.RequestOptions["fetchOptions"];
    return { signal, headers, fetchOptions };
  }

  call<Result>(result: Promise<Result>): ModelCall<Result> {
    return {
      result,
      usage: () => this.#usage(),
      mayBeBilled: (error) =>
        this.message !== undefined || (this.accepted && !(isAnswer(error) && error.type)),
    };
  }

  #usage(): TokenCounts {
    const counts = countsOf(this.message?.usage);
    // The service only counts output and searches at the end.
    if (this.message?.stop_reason && (counts.output ?? 0) > 0) return counts;
    return {
      ...withStreamedOutput(counts, this.streamedBytes),
      searches: this.message?.content.filter(({ type }) => type === "server_tool_use").length,
    };
  }
}

export function countsOf(usage: Partial<Anthropic.Usage> | undefined): TokenCounts {
  return {
    input: usage?.input_tokens,
    cacheRead: usage?.cache_read_input_tokens ?? undefined,
    cacheWrite: usage?.cache_creation_input_tokens ?? undefined,
    hourWrite: usage?.cache_creation?.ephemeral_1h_input_tokens,
    output: usage?.output_tokens,
    searches: usage?.server_tool_use?.web_search_requests,
  };
}

function outputIn(delta: Anthropic.RawContentBlockDelta): string {
  if (delta.type === "text_delta") return delta.text;
  if (delta.type === "thinking_delta") return delta.thinking;
  return delta.type === "input_json_delta" ? delta.partial_json : "";
}

function replyOf(message: Anthropic.Message, inputs: Map<number, string>): Reply {
  const { content, stop_reason: stop, stop_details: details } = message;
  const stopReason = (stop && STOP_REASONS[stop]) ?? "other";
  // The service does not check input that it streams eagerly.
  const isCutShort = ["max_tokens", "refusal", "context_exceeded"].includes(stopReason);
  if (!isCutShort && ![...inputs.values()].every(isJson)) return BROKEN_CALL;
  return {
    content: hasUnreadableInput(message) ? [] : sendable(content),
    stopReason,
    refusal: details?.explanation ?? details?.category ?? undefined,
  };
}

/** A call without arguments streams nothing. */
function isJson(input: string): boolean {
  try {
    JSON.parse(input || "{}");
    return true;
  } catch {
    return false;
  }
}

/** The SDK parses a call's input when it is first read, and throws at some malformed JSON. */
function hasUnreadableInput(message: Anthropic.Message | undefined): boolean {
  try {
    Object.values(message?.content.at(-1) ?? {});
    return false;
  } catch {
    return true;
  }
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
