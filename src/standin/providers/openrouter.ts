// OpenRouter. As there, a request for Claude is translated and meets Claude's own rules and cache.
import { type ApiError, notImplemented, Refusal } from "../errors.ts";
import type { Output } from "../generation.ts";
import { bearerToken, type Exchange, type Front, type HostOptions } from "../host.ts";
import { isThinking, parseRequest } from "../request.ts";
import {
  type Encoding,
  type ErrorResponse,
  fragmentsOf,
  type Frame,
  retryAfterHeader,
} from "../responder.ts";
import { type Answer, MessagesService, type Usage } from "../service.ts";
import { findModel } from "../validation.ts";
import {
  conversationOf,
  openRouterRequest,
  type OpenRouterRequest,
  type ReasoningReader,
} from "./chat-request.ts";
import { chatContent, chatUsage, DONE, finishReason } from "./chat.ts";
import {
  type BlockOf,
  ConversationService,
  dataFrame,
  openReasoning,
  randomHex,
  sealReasoning,
} from "./conversation.ts";
import { OPENAI_CACHE } from "./openai.ts";

const CLAUDE = "anthropic/";
const WINDOWS = new Map([
  ...["opus-5.6", "sonnet-5.6", "fable-5.2", "haiku-5.5"].map(
    (name) => [`${CLAUDE}claude-${name}`, 1e6] as const,
  ),
  ...["sonnet-4.5", "haiku-4.5"].map((name) => [`${CLAUDE}claude-${name}`, 200_000] as const),
  ["openai/gpt-5.5", 1_050_000],
  ["openai/gpt-5-mini", 400_000],
  ["google/gemini-3.1-pro-preview", 1_048_576],
  ["google/gemini-2.5-flash", 1_048_576],
]);

/** Dollars per million tokens, the same for every model. */
const PRICE = { input: 2, cacheRead: 0.1, cacheWrite: 2.5, output: 10 };
const PROCESSING: Frame = { data: ": OPENROUTER PROCESSING\n\n" };

export function openRouterFront(options: HostOptions): Front {
  const claude = new MessagesService(options);
  const others = new ConversationService(options);
  const windows = new Map([
    ...WINDOWS,
    ...(options.extraModels ?? []).map((name) => [name, 400_000] as const),
  ]);

  async function askClaude(request: OpenRouterRequest, exchange: Exchange): Promise<Answer> {
    const model = request.model.slice(CLAUDE.length).replace(".", "-");
    const { isOlder, maxOutput } = findModel(model, options);
    const conversation = conversationOf(request, claudeReasoning);
    const { reasoning, cache_control } = request;
    const budget = { type: "enabled", budget_tokens: reasoning?.max_tokens ?? 1024 };
    const older =
      reasoning && reasoning.enabled !== false && reasoning.effort !== "none" ? budget : undefined;
    const body = {
      ...{ ...conversation, model, cache_control, max_tokens: conversation.max_tokens ?? maxOutput },
      thinking: isOlder ? older : { type: "adaptive", display: "summarized" },
      tool_choice: request.tool_choice === "none" ? { type: "none" } : undefined,
    };
    exchange.record({ prompt: body });
    const answer = await claude.create(body, exchange.headers, exchange.responder.signal);
    exchange.record({ usage: answer.usage });
    return answer;
  }

  function askOther(request: OpenRouterRequest, contextWindow: number, exchange: Exchange): Promise<Answer> {
    const conversation = conversationOf(
      request,
      sealedReasoning(request.model.startsWith("google/gemini-3")),
    );
    const output = conversation.max_tokens ?? 0;
    function checkFit(tokens: number, window: number): void {
      if (tokens + output <= window) return;
      throw new Refusal(
        `This endpoint's maximum context length is ${window} tokens. However, you requested about ${tokens + output} tokens (${tokens} of text input, ${output} in the output). Please reduce the length of either one.`,
      );
    }
    const thinks = request.reasoning?.effort !== "none";
    const terms = { contextWindow, maxOutput: 128_000, thinks, cache: OPENAI_CACHE, checkFit };
    return others.create(conversation, { ...terms, cacheScope: [request.reasoning] }, exchange);
  }

  return {
    model: `${CLAUDE}claude-sonnet-5.6`,
    variables: (url, key) => ({ OPENROUTER_API_KEY: key, OPENROUTER_BASE_URL: `${url}/api/v1` }),

    authenticate({ headers, route }) {
      if (route === "GET /api/v1/models") return;
      const key = bearerToken(headers);
      if (!key) throw new Refusal("No auth credentials found", 401);
      if (key !== (options.apiKey ?? key)) throw new Refusal("User not found.", 401);
    },

    async serve(exchange) {
      const { route, body, responder } = exchange;
      if (route === "GET /api/v1/models") {
        const data = [...windows].map(([id, window]) => ({
          id,
          context_length: options.contextWindow ?? window,
        }));
        return responder.json({ data });
      }
      if (route !== "POST /api/v1/chat/completions") throw new Refusal(notImplemented(route), 404);
      const request = parseRequest(openRouterRequest, body);
      const window = windows.get(request.model);
      if (!window) throw new Refusal(`${request.model} is not a valid model ID`);
      // Only OpenAI's models hold a strict tool's schema to OpenAI's rules.
      if (!request.model.startsWith("openai/"))
        for (const tool of request.tools ?? []) delete tool.function.strict;
      const isClaude = request.model.startsWith(CLAUDE);
      const answer = await (isClaude ? askClaude(request, exchange) : askOther(request, window, exchange));
      await responder.answer(answer, encode(answer, request.model, isClaude));
    },

    errorResponse,
    responseHeaders: () => ({}),
  };
}

/** What the model's own provider said comes wrapped, with its words in `metadata.raw`. */
function errorResponse(error: ApiError): ErrorResponse {
  if (error.isOutOfFunds) {
    const message = "Insufficient credits. Add more using https://openrouter.ai/settings/credits";
    return { status: 402, body: { error: { code: 402, message } } };
  }
  const code = error.status === 529 ? 502 : error.status;
  const isUpstream = code >= 429 || /^(prompt is too long|messages\.\d+.*Invalid `)/.test(error.message);
  const said = isUpstream
    ? { message: "Provider returned error", metadata: { provider_name: "Stand-in", raw: error.message } }
    : { message: error.message };
  return { status: code, body: { error: { code, ...said } }, headers: retryAfterHeader(error) };
}

const claudeReasoning: ReasoningReader = ({ reasoning_details = [] }) =>
  reasoning_details.map(({ type, text, signature, data }): BlockOf<"assistant"> =>
    type === "reasoning.encrypted"
      ? { type: "redacted_thinking", data: data ?? "" }
      : { type: "thinking", thinking: text ?? "", signature: signature ?? "" },
  );

function sealedReasoning(isRequired: boolean): ReasoningReader {
  return ({ reasoning_details = [] }, index, due) => {
    const sealed = reasoning_details.filter(({ type }) => type === "reasoning.encrypted");
    if (sealed.length === 0 && due && isRequired)
      throw new Refusal(
        `messages.${index}: Gemini models require reasoning details to be preserved in each request.`,
      );
    return sealed.map(({ data = "" }) => {
      const block = openReasoning(data);
      if (!block) throw new Refusal(`messages.${index}: Invalid \`data\` in reasoning_details`);
      return block;
    });
  };
}

/** One piece of reasoning: whole, and in the parts that a stream has. */
function detailsOf(
  output: Output,
  index: number,
  isClaude: boolean,
  noisy = false,
): { whole: object[]; deltas: object[] } {
  const { block, tokens } = output;
  const at = { format: isClaude ? "anthropic-claude-v1" : "openai-responses-v1", index };
  const text = block.type === "thinking" ? block.thinking : "";
  const delta = (detail: object, reasoning: string | null = null): object => ({
    reasoning,
    reasoning_details: [detail],
  });
  if (isClaude && block.type === "thinking") {
    const detail = { type: "reasoning.text", ...at };
    const { signature } = block;
    return {
      whole: [{ ...detail, text, signature }],
      deltas: [
        delta({ ...detail, text: "", signature: "" }),
        ...fragmentsOf(text, noisy).map((fragment) => delta({ ...detail, text: fragment }, fragment || null)),
        delta({ ...detail, signature }),
      ],
    };
  }
  const sealed =
    isClaude && block.type === "redacted_thinking"
      ? { data: block.data }
      : { data: sealReasoning(tokens), id: `rs_${randomHex(50)}` };
  const encrypted = { type: "reasoning.encrypted", ...sealed, ...at };
  const summary = (part: string): object => ({ type: "reasoning.summary", summary: part, ...at });
  return {
    whole: [...(text ? [summary(text)] : []), encrypted],
    deltas: [...fragmentsOf(text, noisy).map((part) => delta(summary(part), part || null)), delta(encrypted)],
  };
}

function encode(answer: Answer, model: string, isClaude: boolean): Encoding {
  const { noisy } = answer.reply;
  const thoughts = answer.outputs.filter(({ block }) => isThinking(block));
  const details = new Map(
    thoughts.map((output, index) => [output, detailsOf(output, index, isClaude, noisy)]),
  );
  const { deltas, message } = chatContent(
    answer,
    (id) => (isClaude ? id : `call_${randomHex(24)}`),
    (output) => details.get(output)?.deltas ?? [],
  );
  const created = Math.floor(Date.now() / 1000);
  const head = {
    id: `gen-${created}-${randomHex(20)}`,
    provider: isClaude ? "Anthropic" : "OpenAI",
    model,
    created,
  };
  const usage = billOf(answer.usage);
  const ending = (finish_reason: string | null): object => ({
    ...{ index: 0, finish_reason, logprobs: null },
    native_finish_reason: finish_reason,
  });
  const chunk = (delta: object, finish: string | null = null, fields: object = {}): Frame =>
    dataFrame({
      ...{ ...head, object: "chat.completion.chunk", ...fields },
      choices: [{ ...ending(finish), delta: { role: "assistant", content: "", ...delta } }],
    });
  const closing = [chunk({}, finishReason(answer)), chunk({}, null, { usage }), DONE];

  return {
    contentType: "text/event-stream",
    whole() {
      const reasoning_details = [...details.values()].flatMap(({ whole }) => whole);
      const only = { ...ending(finishReason(answer)), message: { ...message, reasoning_details } };
      return { ...head, object: "chat.completion", choices: [only], usage };
    },
    frames: () => [
      PROCESSING,
      ...[{}, ...deltas].flatMap((delta) => (noisy ? [PROCESSING, chunk(delta)] : [chunk(delta)])),
      ...closing,
    ],
    closingFrames: closing.length,
    failure({ status, message }) {
      const error = { code: status === 529 ? 502 : status, message };
      return [chunk({}, "error", { error }), DONE];
    },
  };
}

function billOf(usage: Usage): object {
  const prompt =
    usage.input_tokens * PRICE.input +
    usage.cache_read_input_tokens * PRICE.cacheRead +
    usage.cache_creation_input_tokens * PRICE.cacheWrite;
  const completion = usage.output_tokens * PRICE.output;
  return {
    ...chatUsage(usage, { cache_write_tokens: usage.cache_creation_input_tokens }),
    cost: (prompt + completion) / 1e6,
    is_byok: false,
    cost_details: {
      upstream_inference_cost: null,
      upstream_inference_prompt_cost: prompt / 1e6,
      upstream_inference_completions_cost: completion / 1e6,
    },
  };
}
