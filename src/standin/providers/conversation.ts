// What the providers other than Claude share. Each turns its request into the form of the Messages API,
// so that one script, one way of counting and one kind of record serve them all.
import { createHash, randomBytes } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import { notImplemented, Refusal } from "../errors.ts";
import { generate, newId } from "../generation.ts";
import type { Exchange } from "../host.ts";
import { blockSegment, type Segment, settingsSegment, sumTokens, toolSegment } from "../prompt.ts";
import { RateLimiter } from "../rate-limits.ts";
import type { Block, Message, PromptRequest } from "../request.ts";
import type { Frame } from "../responder.ts";
import {
  type Answer,
  ask,
  outputUsage,
  responseBegins,
  type ServiceOptions,
  type Usage,
} from "../service.ts";
import { ThinkingChain } from "../signatures.ts";
import { scriptPosition } from "../validation.ts";
import { Searches } from "../web-search.ts";

export type TextBlock = Extract<Block, { type: "text" }>;
export type ImageBlock = Extract<Block, { type: "image" }>;
export type BlockOf<Role extends Message["role"]> = Extract<Message, { role: Role }>["content"][number];

export const jsonObject = z.record(z.string(), z.unknown());

/** A real field of a feature that the stand-in leaves out. */
export const unimplemented = (feature: string): z.ZodOptional<z.ZodNull> =>
  z.null(notImplemented(feature)).optional();

/** A string is short for one part of text. */
export function partList<Part extends z.ZodType>(textType: string, part: Part): z.ZodType<z.output<Part>[]> {
  return z.preprocess(
    (text) => (typeof text === "string" ? [{ type: textType, text }] : text),
    z.array(part),
  );
}

const IMAGE_TYPES = ["image/jpeg", "image/png", "image/gif", "image/webp"] as const;

export interface Conversation extends Pick<PromptRequest, "model" | "system" | "tools" | "messages"> {
  max_tokens?: number;
  stream: boolean;
}

/** A cache that needs no markers: it keeps every prefix, and reads the longest in whole steps. */
export interface CacheRule {
  minTokens: number;
  stepTokens: number;
  lifetimeMs: number;
}

/** How one request is served. */
export interface Terms {
  contextWindow: number;
  maxOutput: number;
  thinks: boolean;
  cache: CacheRule;
  /** The parameters that a cache entry belongs to, besides the model. */
  cacheScope: unknown[];
  /** Throws the provider's own error when the request does not fit. */
  checkFit(promptTokens: number, window: number): void;
}

/** Bills a conversation against an automatic cache, and has the script answer it. */
export class ConversationService {
  readonly limiter: RateLimiter;
  private readonly now: () => number;
  /** When each prefix expires. */
  private readonly cached = new Map<string, number>();

  constructor(private readonly options: ServiceOptions) {
    this.now = options.now ?? Date.now;
    this.limiter = new RateLimiter(options.rateLimits ?? {}, this.now);
  }

  async create(conversation: Conversation, terms: Terms, exchange: Exchange): Promise<Answer> {
    const { model, messages, stream } = conversation;
    exchange.record({ prompt: conversation });
    const segments = segmentsOf(conversation, terms.cacheScope);
    const tokens = sumTokens(segments);
    const window = this.options.contextWindow ?? terms.contextWindow;
    terms.checkFit(tokens, window);

    const startedAt = this.now();
    const prefixes = prefixesOf(segments);
    const { minTokens, stepTokens, lifetimeMs } = terms.cache;
    const shared = prefixes.findLast(({ key }) => startedAt < (this.cached.get(key) ?? 0))?.tokens ?? 0;
    const read = shared < minTokens ? 0 : shared - (shared % stepTokens);
    this.limiter.admit(tokens - read);

    const reply = await ask(this.options.script, {
      body: conversation as Anthropic.MessageCreateParams,
      headers: exchange.headers,
      signal: exchange.responder.signal,
      ...scriptPosition(messages),
    });
    const settings = {
      max_tokens: conversation.max_tokens ?? terms.maxOutput,
      thinking: { type: terms.thinks ? "adaptive" : "disabled", display: "summarized" } as const,
      stop_sequences: [],
    };
    const prompt = {
      segments,
      tokens,
      chain: new ThinkingChain(),
      dropped: [],
      searches: new Searches(conversation),
    };
    const { outputs, ending } = generate(reply, settings, prompt, window - tokens);
    const usage: Usage = {
      input_tokens: tokens - read,
      cache_read_input_tokens: read,
      cache_creation_input_tokens: 0,
      cache_creation: { ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0 },
      ...outputUsage(outputs),
    };
    this.limiter.chargeOutput(usage.output_tokens);
    if (responseBegins(reply)) for (const { key } of prefixes) this.cached.set(key, startedAt + lifetimeMs);
    exchange.record({ usage });
    const head = { id: newId("msg"), model, diagnostics: null };
    return { head, outputs, ending, usage, stream, reply, buffered: [] };
  }
}

/** Adds blocks to the last message if it has this role: one reply is often several items or messages. */
export function append<Role extends "user" | "assistant">(
  messages: Message[],
  role: Role,
  ...blocks: BlockOf<Role>[]
): void {
  const last = messages.at(-1);
  if (last?.role === role) (last.content as Block[]).push(...blocks);
  else messages.push({ role, content: blocks } as Message);
}

export function textBlocks(text: string | null | undefined): TextBlock[] {
  return text ? [{ type: "text", text }] : [];
}

export function imageBlock(mediaType: string, data: string): ImageBlock {
  const media_type = IMAGE_TYPES.find((type) => type === mediaType);
  if (!mediaType.startsWith("image/")) throw new Refusal(notImplemented(`Input of type ${mediaType}`));
  if (!media_type) throw new Refusal(`Unsupported image type: ${mediaType}`);
  if (!/^[\w+/-]+={0,2}$/.test(data)) throw new Refusal("Invalid base64 image data");
  return { type: "image", source: { type: "base64", media_type, data } };
}

export function imageAt(url: string): ImageBlock {
  if (/^https?:/.test(url)) return { type: "image", source: { type: "url", url } };
  const [, mediaType, data] = /^data:([^;,]+);base64,(.*)$/s.exec(url) ?? [];
  if (!mediaType || !data) throw new Refusal("Invalid image URL: expected a base64 data URL or an address");
  return imageBlock(mediaType, data);
}

export function parseArguments(json: string): Record<string, unknown> {
  try {
    return jsonObject.parse(JSON.parse(json));
  } catch {
    throw new Refusal(`A call's arguments are not a JSON object: ${json.slice(0, 80)}`);
  }
}

/** Reasoning that only the service can read. Unlike Claude's, it is not bound to the conversation before it. */
export function sealReasoning(tokens: number): string {
  const chain = new ThinkingChain();
  chain.extend(randomHex(16));
  return chain.sign("", tokens);
}

/** Null when it was altered. */
export function openReasoning(data: string): BlockOf<"assistant"> | null {
  const block = { type: "redacted_thinking", data } as const;
  return new ThinkingChain().admit(block) === "forged" ? null : block;
}

export function promptTokens(usage: Usage): number {
  return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
}

export function isTruncated({ ending }: Answer): boolean {
  return ending.stop_reason === "max_tokens" || ending.stop_reason === "model_context_window_exceeded";
}

export function dataFrame(chunk: object): Frame {
  return { data: `data: ${JSON.stringify(chunk)}\n\n`, paces: 1 };
}

export function randomHex(characters: number): string {
  return randomBytes(characters).toString("hex").slice(0, characters);
}

function segmentsOf({ model, tools, system, messages }: Conversation, scope: unknown[]): Segment[] {
  return [
    settingsSegment("tools", [model, ...scope]),
    ...tools.map(toolSegment),
    ...system.map((block) => blockSegment("system", "system", block)),
    ...messages.flatMap(({ role, content }) => content.map((block) => blockSegment("messages", role, block))),
  ];
}

function prefixesOf(segments: Segment[]): { key: string; tokens: number }[] {
  const hash = createHash("sha256");
  let tokens = 0;
  return segments.map((segment) => {
    tokens += segment.tokens;
    return { key: hash.update(segment.identity).copy().digest("base64"), tokens };
  });
}
