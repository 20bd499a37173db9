// The context window of a Chat Completions server: asking for it, and noticing a prompt that was cut to fit it.
import type { JSONObject, LanguageModelV3Message } from "@ai-sdk/provider";
import { z } from "zod";
import { tokensInText } from "../messages.ts";
import type { Endpoint, Turn } from "./adapter.ts";
import type { ChatReader } from "./chat.ts";
import { TruncatedPromptError } from "./errors.ts";

/** Tools and the system prompt are mostly prose, which takes fewer tokens than `tokensInText` allows for. */
const BYTES_PER_PROSE_TOKEN = 4;
/** More than any tokenizer packs into a token, over a whole prompt. */
const MOST_BYTES_PER_TOKEN = 6;
/** What Ollama allows for one when it decides which messages fit. */
const OLLAMA_IMAGE_TOKENS = 768;

const size = z.number().positive().nullish().catch(undefined);

export const ModelList = z.object({
  data: z.array(
    z.object({
      id: z.string(),
      // vLLM's, LiteLLM's, and that of many hosted services.
      max_model_len: size,
      max_input_tokens: size,
      context_length: size,
    }),
  ),
});
const LlamaProps = z.object({ default_generation_settings: z.object({ n_ctx: size }) });
const OllamaLoaded = z.object({ models: z.array(z.object({ name: z.string(), context_length: size })) });
const OllamaModel = z.object({
  parameters: z.string().default(""),
  remote_host: z.string().optional(),
  model_info: z.record(z.string(), z.unknown()).nullish(),
});

/** The window that the server runs the model with, which is often far less than the model was trained for. */
export async function describeModel(
  endpoint: Endpoint,
  model: string,
  signal: AbortSignal,
): Promise<{ contextTokens: number } | null> {
  const server = new Server(endpoint, signal);
  const listed = (await server.ask(`${endpoint.baseUrl}/models`, ModelList))?.data.find(
    ({ id }) => id === model,
  );
  const contextTokens =
    listed?.max_model_len ??
    listed?.max_input_tokens ??
    listed?.context_length ??
    (await server.llamaWindow(model)) ??
    (await server.ollamaWindow(model));
  return contextTokens ? { contextTokens } : null;
}

/**
 * Ollama drops the oldest messages of a prompt that is too long, or half of its tokens, and answers as if nothing
 * had happened. This throws for such a reply, and returns what the next check needs.
 */
export async function requireWholePrompt(
  endpoint: Endpoint,
  { model, call }: Turn,
  { counts: { input = 0, cacheRead = 0, cacheWrite = 0, output = 0 }, isOllama }: ChatReader,
  signal: AbortSignal,
): Promise<JSONObject> {
  const counted = input + cacheRead + cacheWrite;
  const { prompt, tools = [] } = call;
  const countAt = (message: LanguageModelV3Message | undefined): number =>
    message?.role === "assistant" ? Number(message.content[0]?.providerOptions?.chat?.promptTokens ?? 0) : 0;
  // The count of the last request that was whole, and the messages since.
  const last = prompt.findLastIndex((message) => countAt(message) > 0);
  const [before, added] = [countAt(prompt[last]), prompt.slice(Math.max(0, last))];

  // A chat template may leave out earlier reasoning.
  const reasoning = tokensInText(reasoningIn(prompt.slice(0, Math.max(0, last))));
  const least = Math.max(leastTokensIn(prompt), before - reasoning + leastTokensIn(added));
  const fixed =
    before > 0 ? "" : JSON.stringify(tools) + textIn(prompt.filter(({ role }) => role === "system"));
  const conversation = added.filter(({ role }) => role !== "system");
  const most =
    before + Math.ceil(Buffer.byteLength(fixed) / BYTES_PER_PROSE_TOKEN) + mostTokensIn(conversation);
  const window = isOllama ? await new Server(endpoint, signal).ollamaLoadedWindow(model) : undefined;

  const remedy = "Give the server a larger window: for Ollama, set OLLAMA_CONTEXT_LENGTH and restart it.";
  if (counted > 0 && counted < least)
    throw new TruncatedPromptError(
      `The server read only ${counted} tokens of a longer prompt${window ? `, as its window holds ${window}` : ""}, so its reply was not used. ${remedy}`,
      window,
    );
  // It also makes room while it writes a reply.
  const needed = Math.max(most, counted + output);
  if (window && needed > window)
    throw new TruncatedPromptError(
      `The request takes about ${needed} tokens, and Ollama silently cuts one to its window of ${window}, so its reply was not used. ${remedy}`,
      window,
    );
  // Behind another gateway, the next request may meet another tokenizer.
  return isOllama && counted > 0 ? { promptTokens: counted } : {};
}

/** No tokenizer of these models joins two words. */
function leastTokensIn(messages: LanguageModelV3Message[]): number {
  const text = textIn(messages);
  return Math.min(text.match(/[\p{L}\p{N}]+/gu)?.length ?? 0, Math.floor(text.length / MOST_BYTES_PER_TOKEN));
}

/** Numbers, hashes and encoded data take up to a token for each character. */
function mostTokensIn(messages: LanguageModelV3Message[]): number {
  const text = textIn(messages) + reasoningIn(messages);
  const pieces = text.match(/\p{Lu}?\p{Ll}{1,6}|[\p{L}\p{N}\n]|[^\s\p{L}\p{N}]{1,2}/gu)?.length ?? 0;
  const images = messages.flatMap((message) =>
    message.role === "user" ? message.content.filter(({ type }) => type === "file") : [],
  );
  return Math.max(tokensInText(text), pieces) + images.length * OLLAMA_IMAGE_TOKENS;
}

/** What every chat template shows the model. */
function textIn(messages: LanguageModelV3Message[]): string {
  const texts = messages.flatMap(({ content }) =>
    typeof content === "string"
      ? content
      : content.flatMap((part) => {
          if (part.type === "text") return part.text;
          if (part.type === "tool-call")
            return Object.values(part.input ?? {}).map((value) =>
              typeof value === "string" ? value : JSON.stringify(value),
            );
          return part.type === "tool-result" && part.output.type === "text" ? part.output.value : [];
        }),
  );
  return texts.join("\n");
}

function reasoningIn(messages: LanguageModelV3Message[]): string {
  const parts = messages.flatMap((message) => (message.role === "assistant" ? message.content : []));
  return parts.map((part) => (part.type === "reasoning" ? part.text : "")).join("");
}

/** The paths that a server has beside Chat Completions. None of them generates anything. */
class Server {
  private readonly root: string;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly signal: AbortSignal,
  ) {
    this.root = endpoint.baseUrl.replace(/\/v1$/, "");
  }

  async llamaWindow(model: string): Promise<number | undefined> {
    const props = await this.ask(`${this.root}/props?model=${encodeURIComponent(model)}`, LlamaProps);
    return props?.default_generation_settings.n_ctx ?? undefined;
  }

  async ollamaWindow(model: string): Promise<number | undefined> {
    const loaded = await this.ollamaLoadedWindow(model);
    if (loaded) return loaded;
    const shown = await this.ask(`${this.root}/api/show`, OllamaModel, { model });
    if (!shown?.model_info) return undefined;
    const [, length] =
      Object.entries(shown.model_info).find(([key]) => key.endsWith(".context_length")) ?? [];
    const trained = size.parse(length) ?? undefined;
    if (shown.remote_host) return trained;
    const configured = /^num_ctx\s+(\d+)/m.exec(shown.parameters)?.[1];
    if (configured) return Math.min(Number(configured), trained ?? Infinity);
    // Ollama settles on a window when it loads the model, which a request without a prompt makes it do.
    await this.ask(`${this.root}/api/generate`, z.unknown(), { model, stream: false });
    return this.ollamaLoadedWindow(model);
  }

  async ollamaLoadedWindow(model: string): Promise<number | undefined> {
    const names = [model, `${model}:latest`].map((name) => name.toLowerCase());
    const loaded = await this.ask(`${this.root}/api/ps`, OllamaLoaded);
    return loaded?.models.find(({ name }) => names.includes(name.toLowerCase()))?.context_length ?? undefined;
  }

  /** Undefined when the server has no such path, or cannot be reached. The first real request reports that. */
  async ask<Answer>(url: string, shape: z.ZodType<Answer>, body?: object): Promise<Answer | undefined> {
    const { apiKey, fetch } = this.endpoint;
    try {
      const headers = new Headers({ "content-type": "application/json" });
      if (apiKey) headers.set("authorization", `Bearer ${apiKey}`);
      for (const [name, value] of Object.entries(this.endpoint.headers)) headers.set(name, value);
      const post = body && { method: "POST", body: JSON.stringify(body) };
      const response = await fetch(url, { headers, signal: this.signal, ...post });
      const answer: unknown = await response.json();
      return response.ok ? shape.safeParse(answer).data : undefined;
    } catch {
      return undefined;
    }
  }
}
