// What pitwall needs of a model service, in its own types.
import type { z } from "zod";
import type { Binding, Effort } from "../../../protocol/values.ts";
import type { Credentials } from "./keyring.ts";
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
}

export interface ModelRequest {
  prompt: Prompt;
  /** A conversation, or a single question. */
  messages: readonly Message[] | string;
  /** How many of the messages were in the last request that was answered, and so are cached. */
  cachedMessages?: number;
  maxTokens: number;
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

/** `input` leaves out what was read from or written to the cache. Some servers do not count everything. */
export type TokenCounts = Partial<
  Record<"input" | "cacheRead" | "cacheWrite" | "output" | "searches", number>
>;

export interface ModelError {
  /** `retry` passes by itself. The others need, in turn: a smaller context, a new transcript, a plain request, the person. */
  action: "retry" | "overflow" | "restart" | "simplify" | "stop";
  reason: string;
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
  tools: ProviderTool[];
  caches: boolean;
  /** How long an unused cache entry lasts. */
  cacheTtlMs: number;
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
  /** Reads the request's cache entry, which renews it, and generates nothing. */
  warm(request: ModelRequest, options: CallOptions): ModelCall<unknown>;
}

/** One vendor's API. Each is a folder beside this file, and an entry in `models.ts`. */
export interface ModelProvider {
  capabilities(settings: Pick<Binding["model"], "plain" | "webSearch">): Capabilities;
  /** Every request must go through `fetch`. */
  connect(service: { credentials: Credentials; baseUrl: string | null; fetch: typeof fetch }): ModelApi;
  /** The prompt as it is sent. Stored digests cover this, so it must never change for a stored prompt. */
  encodePrompt(prompt: Prompt): object;
  classifyError(error: unknown): ModelError;
  rateLimitsIn(headers: Headers): RateLimit[];
}
