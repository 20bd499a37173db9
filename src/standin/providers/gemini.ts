// The Gemini API.
import { type ApiError, notImplemented, Refusal } from "../errors.ts";
import type { Front, HostOptions } from "../host.ts";
import { parseRequest } from "../request.ts";
import { type Encoding, type ErrorResponse, fragmentsOf, type Frame } from "../responder.ts";
import type { Answer } from "../service.ts";
import {
  ConversationService,
  isTruncated,
  promptTokens,
  randomHex,
  sealReasoning,
  type Terms,
} from "./conversation.ts";
import { conversationOf, geminiRequest, type GeminiRequest } from "./gemini-request.ts";

const MODELS = [
  ...["gemini-3.1-pro-preview", "gemini-3-pro-preview", "gemini-3-flash-preview", "gemini-3.5-flash"],
  ...["gemini-3.5-flash-lite", "gemini-3.6-flash", "gemini-3.7-flash", "gemini-3.8-flash"],
  ...["gemini-4-argon", "gemini-4-carbon", "gemini-4-hydrogen", "gemini-4-neon"],
  ...["gemini-2.5-pro", "gemini-2.5-flash"],
];
const LIMITS = { contextWindow: 1_048_576, maxOutput: 65_536 };
const CACHE = { minTokens: 4096, stepTokens: 1024, lifetimeMs: 5 * 60_000 };

const ROUTE = /^(GET|POST) \/v1beta\/models\/([^/:]+)(?::(generateContent|streamGenerateContent))?$/;

const STATUS_NAMES: Record<number, string> = {
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  500: "INTERNAL",
  503: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
};

export function geminiFront(options: HostOptions): Front {
  const service = new ConversationService(options);
  const models = [...MODELS, ...(options.extraModels ?? [])];
  const describe = (name: string): object => ({
    name: `models/${name}`,
    inputTokenLimit: options.contextWindow ?? LIMITS.contextWindow,
    outputTokenLimit: LIMITS.maxOutput,
  });
  return {
    model: "gemini-3.1-pro-preview",
    variables: (url, key) => ({ GEMINI_API_KEY: key, GOOGLE_GEMINI_BASE_URL: url }),

    authenticate({ headers, url }) {
      const key = headers["x-goog-api-key"] ?? url.searchParams.get("key");
      if (!key) throw new Refusal("Method doesn't allow unregistered callers. Please use API Key.", 403);
      if (key !== (options.apiKey ?? key))
        throw new Refusal("API key not valid. Please pass a valid API key.", 400, {
          errorCode: "API_KEY_INVALID",
        });
    },

    async serve(exchange) {
      const { route, url, body, responder } = exchange;
      if (route === "GET /v1beta/models") return responder.json({ models: models.map(describe) });
      const [, method, model = "", action] = ROUTE.exec(route) ?? [];
      if (method !== (action ? "POST" : "GET")) throw new Refusal(notImplemented(route), 404);
      if (!models.includes(model)) {
        const message = `models/${model} is not found for API version v1beta, or is not supported for generateContent.`;
        throw new Refusal(message, 404);
      }
      if (!action) return responder.json(describe(model));
      const stream = action === "streamGenerateContent";
      if (stream && url.searchParams.get("alt") !== "sse")
        throw new Refusal(notImplemented("A stream without alt=sse"));
      const request = parseRequest(geminiRequest, body);
      const answer = await service.create(
        conversationOf(request, model, stream),
        termsOf(request, model),
        exchange,
      );
      await responder.answer(answer, encode(answer, request));
    },

    errorResponse: googleError,
    responseHeaders: () => ({}),
  };
}

/** The form of all of Google's APIs. A wait is in the body, not in a header. */
export function googleError(error: ApiError): ErrorResponse {
  if (error.isOutOfFunds) {
    const message = "Your project has exceeded its monthly spending cap.";
    return { status: 429, body: { error: { code: 429, message, status: STATUS_NAMES[429] } } };
  }
  const code = error.status === 529 ? 503 : error.status;
  const { retryAfter, errorCode: reason } = error.details;
  const detail = (type: string, fields: object): object[] => [
    { "@type": `type.googleapis.com/google.rpc.${type}`, ...fields },
  ];
  const wait = retryAfter === undefined ? undefined : detail("RetryInfo", { retryDelay: `${retryAfter}s` });
  const details = reason ? detail("ErrorInfo", { reason, domain: "googleapis.com" }) : wait;
  // An ordinary rate limit reads like a matter of billing.
  const quota =
    code === 429 ? "You exceeded your current quota, please check your plan and billing details. " : "";
  const status = STATUS_NAMES[code] ?? "INVALID_ARGUMENT";
  return { status: code, body: { error: { code, message: quota + error.message, status, details } } };
}

function termsOf({ generationConfig }: GeminiRequest, model: string): Terms {
  const { thinkingLevel, thinkingBudget } = generationConfig?.thinkingConfig ?? {};
  if (thinkingLevel && model.startsWith("gemini-2"))
    throw new Refusal("Thinking level is not supported for this model.");
  if (thinkingBudget === 0 && model.includes("-pro"))
    throw new Refusal("Budget 0 is invalid. This model only works in thinking mode.");
  return {
    ...LIMITS,
    thinks: thinkingBudget !== 0,
    cache: CACHE,
    cacheScope: [thinkingLevel, thinkingBudget],
    checkFit(tokens, window) {
      if (tokens > window)
        throw new Refusal(
          `The input token count (${tokens}) exceeds the maximum number of tokens allowed (${window}).`,
        );
    },
  };
}

function encode(answer: Answer, request: GeminiRequest): Encoding {
  const { usage, reply, outputs } = answer;
  const thoughts = usage.output_tokens_details.thinking_tokens;
  const showsThoughts = request.generationConfig?.thinkingConfig?.includeThoughts;
  // A call comes whole or not at all. The first carries the signature; without one, the closing part does.
  const firstCall = outputs.find(({ block, cut }) => block.type === "tool_use" && !cut);
  const signed = { thoughtSignature: sealReasoning(thoughts) };
  const partsOf = (split: (text: string) => string[]): object[] =>
    outputs.flatMap<object>((output) => {
      const { block } = output;
      if (block.type === "text") return split(block.text).map((text) => ({ text }));
      if (block.type === "thinking" && showsThoughts)
        return split(block.thinking).map((text) => ({ text, thought: true }));
      if (block.type !== "tool_use" || output.cut) return [];
      return [{ functionCall: { name: block.name, args: block.input }, ...(output === firstCall && signed) }];
    });
  const closing = firstCall ? {} : signed;
  const finishReason = isTruncated(answer)
    ? "MAX_TOKENS"
    : answer.ending.stop_reason === "refusal"
      ? "SAFETY"
      : "STOP";

  const responseId = randomHex(22);
  const promptTokenCount = promptTokens(usage);
  const response = (parts: object[], isLast = false): object => ({
    candidates: [{ content: { parts, role: "model" }, ...(isLast && { finishReason }), index: 0 }],
    // Every chunk has counts, and only those of the last are final.
    usageMetadata: {
      promptTokenCount,
      candidatesTokenCount: isLast ? usage.output_tokens - thoughts : 1,
      totalTokenCount: promptTokenCount + (isLast ? usage.output_tokens : thoughts + 1),
      cachedContentTokenCount: (isLast && usage.cache_read_input_tokens) || undefined,
      promptTokensDetails: [{ modality: "TEXT", tokenCount: promptTokenCount }],
      thoughtsTokenCount: thoughts || undefined,
    },
    modelVersion: answer.head.model,
    responseId,
  });
  const frame = (chunk: object): Frame => ({ data: `data: ${JSON.stringify(chunk)}\r\n\r\n`, paces: 1 });
  const noise = reply.noisy ? [frame({ responseId, futureField: true })] : [];

  return {
    contentType: "text/event-stream",
    whole() {
      const parts = partsOf((text) => [text]);
      return response([...parts.slice(0, -1), { ...(parts.at(-1) ?? { text: "" }), ...closing }], true);
    },
    frames: () => [
      ...partsOf((text) => fragmentsOf(text, reply.noisy)).flatMap((part) => [
        ...noise,
        frame(response([part])),
      ]),
      frame(response([{ text: "", ...closing }], true)),
    ],
    closingFrames: 1,
    failure: (error) => [frame(googleError(error).body)],
  };
}
