// What pitwall needs of a model service, in its own types.
import type { z } from "zod";
import type { Effort } from "../../../protocol/values.ts";
import type { Block, Message } from "./messages.ts";

/** Settings that only the provider understands. They are stored as they are, and sent back unchanged. */
export type ProviderData = Record<string, unknown>;

export interface ToolDefinition {
  name: string;
  description: string;
  input_schema: { type: "object"; properties?: Record<string, unknown>; required?: string[] };
}

/** A tool that the model service runs itself, such as web search. */
export type ProviderTool = ProviderData & { name: string };

/** The part of a request that stays the same for a whole session. */
export interface Prompt {
  model: string;
  effort: z.infer<typeof Effort> | null;
  system: string;
  tools?: (ToolDefinition | ProviderTool)[];
  /** Null for a plain request, which has no thinking, effort or cache controls. */
  thinking: ProviderData | null;
  /** Request fields that came after the first release. A stored prompt without them never gets them. */
  providerOptions?: ProviderData;
}

export interface ModelRequest {
  prompt: Prompt;
  /** A conversation, or a single question. */
  messages: readonly Message[] | string;
  /** How many of the messages were in the last request that was answered, and so are cached. */
  cachedMessages?: number;
  maxTokens: number;
  /** The same for all requests that share a prefix, for a service that routes them to its cache by a key. */
  cacheKey?: string;
  /** Has another model answer on the same prompt, as for a summary. */
  answeredBy?: Pick<Prompt, "model" | "effort">;
}

/** `pause_turn`: the service carries on when it is sent the reply as it is. */
export type StopReason =
  | "end_turn"
  | "tool_use"
  | "max_tokens"
  | "pause_turn"
  | "refusal"
  | "context_exceeded"
  | "invalid_tool_call"
  | "other";

export interface Reply {
  /** In a form that the service accepts in later requests. */
  content: Block[];
  stopReason: StopReason;
  /** Why the model refused, if it did and said why. */
  refusal?: string;
}

/**
 * `input` leaves out what was read from or written to the cache. Some servers do not count everything.
 * `usd` is the service's own figure for the request, which outranks any price list.
 * `hourWrite` is the part of `cacheWrite` that is kept for an hour, which costs more.
 */
export type TokenCounts = Partial<
  Record<"input" | "cacheRead" | "cacheWrite" | "hourWrite" | "output" | "searches" | "usd", number>
>;

export interface ModelError {
  /** `retry` passes by itself. The others need, in turn: a smaller context, a new transcript, a plain request, words alone, the person. */
  action: "retry" | "overflow" | "restart" | "simplify" | "omit-images" | "stop";
  reason: string;
  cause?:
    "key" | "billing" | "model" | "proxy" | "certificate" | "tools" | "retention" | "outage" | "rate-limit";
  /** The model's window, if an overflow names it. */
  contextTokens?: number;
  /** A wait that the service names in its answer's body. */
  retryAfterMs?: number;
}

/** One token bucket of the service, as a response describes it. */
export interface RateLimit {
  name: "requests" | "tokens" | "input-tokens" | "output-tokens";
  limit: number;
  remaining: number;
  /** When the bucket will be full again. NaN when the service does not say. */
  resetAt: number;
}

export interface Capabilities {
  /** What to put in a new session's prompt. */
  thinking: Prompt["thinking"];
  providerOptions?: ProviderData;
  tools: ProviderTool[];
  caches: boolean;
  /** False for a model that refuses `ModelApi.warm`. */
  warms?: boolean;
  /** How long an unused cache entry lasts. */
  cacheTtlMs: number;
  /** A cache read may fall short of the last prompt by this much without being a miss. */
  cacheStepTokens: number;
  /** The output limit to ask for: as a rule, and after a reply was cut off. */
  outputTokens: { usual: number; most: number };
}

export interface CallOptions {
  signal: AbortSignal;
  headers: Record<string, string | null>;
  /** The response has begun, so others can read what it cached. */
  onStart?: () => void;
  onText?: (delta: string, isThinking: boolean) => void;
}

/** One request. It is never retried. */
export interface ModelCall<Result> {
  result: Promise<Result>;
  /** What it has used so far. Output is estimated until the service has counted it. */
  usage(): TokenCounts;
  /** After it failed with `error`: whether it reached the service, which did not turn it down. */
  mayBeBilled(error: unknown): boolean;
}

export interface ModelApi {
  stream(request: ModelRequest, options: CallOptions): ModelCall<Reply>;
  /** Reads the request's cache entry, which renews it, and generates nothing. Only where that costs just the read. */
  warm?(request: ModelRequest, options: CallOptions): ModelCall<unknown>;
  /** A free request, which throws what the service has against the key or the model. */
  lookUp?(model: string, options: CallOptions): Promise<void>;
  /** What the server says of a model for free. Null when it says nothing. */
  describe?(model: string, signal: AbortSignal): Promise<{ contextTokens?: number } | null>;
}

export interface Service {
  /** The variables of the task's client. They hold the credentials; a provider never reads `process.env`. */
  env: Record<string, string>;
  /** From the provider's address variable or the config. Null for the provider's own service. */
  baseUrl: string | null;
  /** From the config. A provider adds those of its own variables, such as ANTHROPIC_CUSTOM_HEADERS. */
  headers: Record<string, string>;
  /** Every request goes through this, those that fetch a cloud's token too. */
  fetch: typeof fetch;
}

/** Where a service's paths start, and the headers that hold its key and the config's own, by lower-case name. */
export interface Address {
  baseUrl: string;
  headers: Record<string, string>;
}

/** One vendor's API. Each is a folder beside this file, and an entry in `models.ts`. */
export interface ModelProvider {
  capabilities(model: {
    name: string;
    plain: boolean;
    /** False for a model that has refused to think. It still caches. */
    thinks?: boolean;
    webSearch?: boolean;
    baseUrl: string | null;
  }): Capabilities;
  /** Loads the provider's library, if it is the first to need it. */
  connect(service: Service): Promise<ModelApi>;
  /** For a request that a hosted agent wrote. Left out where a key in a header is not enough. */
  address?(service: Omit<Service, "fetch">): Address;
  /** The prompt as it is sent. Stored digests cover this, so it must never change for a stored prompt. */
  encodePrompt(prompt: Prompt): object;
  classifyError(error: unknown): ModelError;
  rateLimitsIn(headers: Headers): RateLimit[];
}
