// Chat Completions, as a local server has it: OpenAI's chunks, DeepSeek's reasoning and vLLM's window.
import { notImplemented, Refusal } from "../errors.ts";
import type { Output } from "../generation.ts";
import type { Front, HostOptions } from "../host.ts";
import { countTokens } from "../prompt.ts";
import { parseRequest } from "../request.ts";
import { type Encoding, EVENT_STREAM, fragmentsOf, type Frame } from "../responder.ts";
import type { Answer, Usage } from "../service.ts";
import { ThinkingChain } from "../signatures.ts";
import { checkRoomForOutput } from "../validation.ts";
import {
  chatRequest,
  type ChatRequest,
  checkPlainChat,
  conversationOf,
  type ReasoningReader,
} from "./chat-request.ts";
import { ConversationService, dataFrame, isTruncated, promptTokens, randomHex } from "./conversation.ts";
import { checkBearer, openAiError, openAiHeaders } from "./openai.ts";

/** The first reasons, and wants its reasoning back. The last has no chat template for tools. */
const MODELS = ["local-reasoner", "local-model", "local-without-tools"] as const;
const WINDOW = 131_072;
const CACHE = { minTokens: 16, stepTokens: 16, lifetimeMs: Infinity };

export const DONE: Frame = { data: "data: [DONE]\n\n" };

export interface ChatOptions extends HostOptions {
  /** Leaves the window out of the list of models, so that only a refusal tells it. */
  hidesWindow?: boolean;
}

export function chatFront(options: ChatOptions): Front {
  const service = new ConversationService(options);
  const { contextWindow = WINDOW, extraModels = [], apiKey } = options;
  const models: string[] = [...MODELS, ...extraModels];
  return {
    model: MODELS[0],
    variables: (url, key) => ({ OPENAI_COMPATIBLE_API_KEY: key, OPENAI_COMPATIBLE_BASE_URL: `${url}/v1` }),

    authenticate(exchange) {
      if (apiKey !== undefined && exchange.url.pathname.startsWith("/v1/")) checkBearer(exchange, apiKey);
    },

    async serve(exchange) {
      const { route, url, body, responder } = exchange;
      // A client may well ask whether this is llama.cpp or Ollama.
      if (!url.pathname.startsWith("/v1/")) return responder.json({ detail: "Not Found" }, 404);
      if (route === "GET /v1/models") {
        const max_model_len = options.hidesWindow ? undefined : contextWindow;
        const data = models.map((id) => ({
          id,
          object: "model",
          created: 0,
          owned_by: "vllm",
          max_model_len,
        }));
        return responder.json({ object: "list", data });
      }
      if (route !== "POST /v1/chat/completions") throw new Refusal(notImplemented(route), 404);

      const request = parseRequest(chatRequest, body);
      const { model } = request;
      checkPlainChat(request);
      if (!models.includes(model)) {
        const message = `The model \`${model}\` does not exist or you do not have access to it.`;
        throw new Refusal(message, 404, { errorCode: "model_not_found" });
      }
      if (model === "local-without-tools" && request.tools?.length)
        throw new Refusal(`${model} does not support tools`);
      const thinks = model === "local-reasoner";
      const conversation = conversationOf(request, plainReasoning(thinks));
      const checkFit = (tokens: number, window: number): void =>
        checkRoomForOutput(tokens, conversation.max_tokens ?? 0, window);
      const terms = {
        contextWindow,
        maxOutput: contextWindow,
        thinks,
        cache: CACHE,
        cacheScope: [],
        checkFit,
      };
      const answer = await service.create(conversation, terms, exchange);
      await responder.answer(answer, encode(answer, request));
    },

    errorResponse: openAiError,
    responseHeaders: (status, requestId) => openAiHeaders(service.limiter, status, requestId),
  };
}

export function finishReason(answer: Answer): string {
  const { stop_reason } = answer.ending;
  if (isTruncated(answer)) return "length";
  return stop_reason === "tool_use" ? "tool_calls" : stop_reason === "refusal" ? "content_filter" : "stop";
}

export function chatUsage(usage: Usage, promptDetails: object = {}): object {
  return {
    prompt_tokens: promptTokens(usage),
    completion_tokens: usage.output_tokens,
    total_tokens: promptTokens(usage) + usage.output_tokens,
    prompt_tokens_details: { cached_tokens: usage.cache_read_input_tokens, ...promptDetails },
    completion_tokens_details: { reasoning_tokens: usage.output_tokens_details.thinking_tokens },
  };
}

/** The text and calls of a reply, as deltas and as a whole message. */
export function chatContent(
  { outputs, reply }: Answer,
  idOf: (id: string) => string,
  reasoningDeltas: (output: Output) => object[],
): { deltas: object[]; message: object } {
  const calls: object[] = [];
  let content: string | null = null;
  const deltas: object[] = [];
  for (const output of outputs) {
    const { block, json = "" } = output;
    if (block.type === "text") {
      content = (content ?? "") + block.text;
      deltas.push(...fragmentsOf(block.text, reply.noisy).map((fragment) => ({ content: fragment })));
    } else if (block.type === "tool_use") {
      const index = calls.length;
      const call = { id: idOf(block.id), type: "function" };
      calls.push({ ...call, function: { name: block.name, arguments: json } });
      deltas.push({ tool_calls: [{ index, ...call, function: { name: block.name, arguments: "" } }] });
      for (const fragment of fragmentsOf(json, reply.noisy))
        deltas.push({ tool_calls: [{ index, function: { arguments: fragment } }] });
    } else deltas.push(...reasoningDeltas(output));
  }
  return {
    deltas,
    message: { role: "assistant", content, tool_calls: calls.length > 0 ? calls : undefined },
  };
}

function plainReasoning(isRequired: boolean): ReasoningReader {
  return (message, index, due) => {
    const thinking = message.reasoning_content ?? message.reasoning;
    if (typeof thinking !== "string" && due && isRequired)
      throw new Refusal(
        `Missing \`reasoning_content\` field in the assistant message at message index ${index}.`,
      );
    if (!thinking) return [];
    // It comes unsigned. The signature is how the cache tells one text from another, and counts it.
    return [
      { type: "thinking", thinking, signature: new ThinkingChain().sign(thinking, countTokens(thinking)) },
    ];
  };
}

function encode(answer: Answer, request: ChatRequest): Encoding {
  const { noisy } = answer.reply;
  const thought = ({ block }: Output): string => (block.type === "thinking" ? block.thinking : "");
  const { deltas, message } = chatContent(
    answer,
    () => `call_${randomHex(24)}`,
    (output) =>
      fragmentsOf(thought(output), noisy).map((text) => ({ content: null, reasoning_content: text })),
  );
  const head = {
    ...{ id: `chatcmpl-${randomHex(29)}`, created: Math.floor(Date.now() / 1000) },
    ...{ model: request.model, system_fingerprint: "fp_stand_in" },
  };
  const usage = chatUsage(answer.usage);
  const wantsUsage = request.stream_options?.include_usage;
  const chunk = (fields: object): Frame =>
    dataFrame({ ...head, object: "chat.completion.chunk", usage: wantsUsage ? null : undefined, ...fields });
  const choice = (delta: object, finish_reason: string | null = null): Frame =>
    chunk({ choices: [{ index: 0, delta, logprobs: null, finish_reason }] });
  const closing = [
    choice({}, finishReason(answer)),
    ...(wantsUsage ? [chunk({ choices: [], usage })] : []),
    DONE,
  ];
  const noise = noisy ? [{ data: ": ping\n\n" }, chunk({ choices: [], future_field: true })] : [];

  return {
    contentType: EVENT_STREAM,
    whole() {
      const reasoning_content = answer.outputs.map(thought).join("") || undefined;
      const only = {
        index: 0,
        message: { ...message, reasoning_content },
        finish_reason: finishReason(answer),
      };
      return { ...head, object: "chat.completion", choices: [only], usage };
    },
    frames: () => [
      ...[{ role: "assistant", content: "" }, ...deltas].flatMap((delta) => [...noise, choice(delta)]),
      ...closing,
    ],
    closingFrames: closing.length,
    failure: (error) => [dataFrame(openAiError(error).body), DONE],
  };
}
