import type { IncomingHttpHeaders } from "node:http";
import type Anthropic from "@anthropic-ai/sdk";
import { CacheDiagnostics, type InputUsage, PromptCache } from "./cache.ts";
import { ApiError, Refusal } from "./errors.ts";
import { generate, type Generation, newId, type Output } from "./generation.ts";
import { blockTokens, buildPrompt, type Prompt, sumTokens } from "./prompt.ts";
import { RateLimiter, type RateLimits } from "./rate-limits.ts";
import {
  isThinking,
  messageRequest,
  type MessageRequest,
  parseRequest,
  promptRequest,
  type PromptRequest,
} from "./request.ts";
import type { Reply, Script, ScriptRequest } from "./script.ts";
import {
  checkMaxTokens,
  checkParameters,
  checkRoomForOutput,
  findModel,
  hasBindingBeta,
  type Model,
  type ModelOptions,
  scriptPosition,
} from "./validation.ts";

export interface ServiceOptions extends ModelOptions {
  script: Script;
  /** The clock of the cache and the rate limits, in epoch milliseconds. */
  now?: () => number;
  rateLimits?: RateLimits;
  /** With `paceMs`: sends nothing while a call's input is written, unless its tool has `eager_input_streaming`. */
  buffersToolInput?: boolean;
}

export interface Usage extends InputUsage {
  output_tokens: number;
  output_tokens_details: { thinking_tokens: number };
  server_tool_use?: Anthropic.ServerToolUsage;
}

/** A finished message, yet to be put on the wire. */
export interface Answer extends Generation {
  /** The fields that are known before any output. */
  head: {
    id: string;
    model: string;
    diagnostics: Anthropic.Diagnostics | null;
    input_transformations?: object[];
  };
  usage: Usage;
  stream: boolean;
  reply: Reply;
  /** The outputs whose fragments are held back until the last is written. */
  buffered: number[];
}

/** The Messages API without HTTP: checks a request, bills it and has the script answer it. */
export class MessagesService {
  readonly limiter: RateLimiter;
  private readonly now: () => number;
  private readonly cache = new PromptCache();
  private readonly diagnostics = new CacheDiagnostics();
  /** Conversations that stopped with `pause_turn`: only they may end with an assistant message. */
  private readonly paused = new Set<string>();

  constructor(private readonly options: ServiceOptions) {
    this.now = options.now ?? Date.now;
    this.limiter = new RateLimiter(options.rateLimits ?? {}, this.now);
  }

  countTokens(body: unknown, headers: IncomingHttpHeaders): Anthropic.MessageTokensCount {
    const request = parseRequest(promptRequest, body);
    const model = findModel(request.model, this.options);
    applyDefaults(request, model, body);
    checkParameters(request, model, hasBindingBeta(headers));
    return { input_tokens: buildPrompt(request, model).tokens };
  }

  async create(body: unknown, headers: IncomingHttpHeaders, signal: AbortSignal): Promise<Answer> {
    const request = parseRequest(messageRequest, body);
    const model = findModel(request.model, this.options);
    applyDefaults(request, model, body);
    const prompt = this.validate(request, model, headers);
    const quote = this.cache.quote(prompt, model.minCachedPrefix, this.now());
    const tokensRead = quote.usage.cache_read_input_tokens;
    this.limiter.admit(prompt.tokens - tokensRead);

    const sent = body as Anthropic.MessageCreateParams;
    const isPrewarming = request.max_tokens === 0;
    const reply = isPrewarming
      ? {}
      : await ask(this.options.script, { body: sent, headers, signal, ...scriptPosition(request.messages) });

    const { outputs, ending } = generate(reply, request, prompt, model.contextWindow - prompt.tokens);
    if (ending.stop_reason === "pause_turn") this.paused.add(prompt.chain.digest());
    const usage = { ...withSearches(quote.usage, outputs, prompt), ...outputUsage(outputs) };
    this.limiter.chargeOutput(usage.output_tokens);
    if (responseBegins(reply)) quote.publish();

    const head = {
      id: newId("msg"),
      model: request.model,
      diagnostics: this.diagnostics.explain(request, prompt, tokensRead),
      input_transformations: hasBindingBeta(headers) ? prompt.dropped.map(droppedThinking) : undefined,
    };
    this.diagnostics.remember(head.id, request, prompt);
    const buffered = this.options.buffersToolInput ? bufferedCalls(outputs, request) : [];
    return { head, outputs, ending, usage, stream: request.stream, reply, buffered };
  }

  private validate(request: MessageRequest, model: Model, headers: IncomingHttpHeaders): Prompt {
    checkParameters(request, model, hasBindingBeta(headers));
    checkMaxTokens(request, model);
    const prompt = buildPrompt(request, model);
    if (request.messages.at(-1)?.role === "assistant" && !this.paused.has(prompt.chain.digest())) {
      throw new Refusal(
        "This model does not support assistant message prefill. The conversation must end with a user message.",
      );
    }
    if (this.options.reservesOutput)
      checkRoomForOutput(prompt.tokens, request.max_tokens, model.contextWindow);
    if (prompt.tokens > model.contextWindow) {
      throw new Refusal(`prompt is too long: ${prompt.tokens} tokens > ${model.contextWindow} maximum`);
    }
    return prompt;
  }
}

/** Throws when the script answers with an HTTP error. */
export async function ask(script: Script, request: ScriptRequest): Promise<Reply> {
  let reply: Reply;
  try {
    reply = await script(request);
  } catch (error) {
    request.signal.throwIfAborted();
    // A 500 would be retried, which hides a broken script behind a hang.
    throw new Refusal(`The stand-in's script threw: ${String(error)}`);
  }
  request.signal.throwIfAborted();
  if (reply.fault?.type === "http") throw new ApiError(reply.fault.status, reply.fault);
  return reply;
}

/** The schema's defaults are those of the current models. */
function applyDefaults(request: PromptRequest, model: Model, body: unknown): void {
  if (!model.isOlder) return;
  const isSent = (body as Anthropic.MessageCreateParams).thinking !== undefined;
  request.thinking = isSent ? { display: "summarized", ...request.thinking } : { type: "disabled" };
}

function bufferedCalls(outputs: Output[], { tools }: MessageRequest): number[] {
  const eager = tools.filter((tool) => "eager_input_streaming" in tool && tool.eager_input_streaming);
  return outputs.flatMap(({ block }, index) =>
    block.type === "tool_use" && !eager.some(({ name }) => name === block.name) ? [index] : [],
  );
}

/** After each search the model reads the prompt again, with all that it has found, and the counts add up. */
function withSearches(
  usage: InputUsage,
  outputs: Output[],
  { searches }: Prompt,
): InputUsage & Pick<Usage, "server_tool_use"> {
  const results = outputs.filter(({ block }) => block.type === "web_search_tool_result");
  if (results.length === 0) return usage;
  const found = results.map(({ block }, index) => ({
    tokens: blockTokens(block) * (results.length - index),
  }));
  const cached = usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
  return {
    ...usage,
    input_tokens: usage.input_tokens * (1 + results.length) + sumTokens(found),
    cache_read_input_tokens: usage.cache_read_input_tokens + cached * results.length,
    server_tool_use: { web_search_requests: searches.made, web_fetch_requests: 0 },
  };
}

export function outputUsage(outputs: Output[]): Omit<Usage, keyof InputUsage> {
  const thinking_tokens = sumTokens(outputs.filter(({ block }) => isThinking(block)));
  return { output_tokens: sumTokens(outputs), output_tokens_details: { thinking_tokens } };
}

export function responseBegins({ fault }: Reply): boolean {
  return !(fault && "after" in fault && fault.after === 0);
}

function droppedThinking(path: string): object {
  return { type: "thinking_dropped", path, reason: "prefix_binding_mismatch" };
}
