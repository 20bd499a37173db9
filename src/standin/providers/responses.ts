// OpenAI's Responses API.
import { z } from "zod";
import { notImplemented, Refusal } from "../errors.ts";
import type { Output } from "../generation.ts";
import type { Front, HostOptions } from "../host.ts";
import { parseRequest } from "../request.ts";
import {
  type Encoding,
  EVENT_STREAM,
  fragmentsOf,
  type Frame,
  namedEvent,
  type StreamEvent,
} from "../responder.ts";
import type { Answer } from "../service.ts";
import {
  ConversationService,
  isTruncated,
  promptTokens,
  randomHex,
  sealReasoning,
  type Terms,
} from "./conversation.ts";
import { checkBearer, OPENAI_CACHE, openAiError, openAiHeaders } from "./openai.ts";
import {
  conversationOf,
  ENCRYPTED,
  responsesRequest,
  type ResponsesRequest,
  toolsOf,
} from "./responses-request.ts";

const REASONING = { contextWindow: 400_000, maxOutput: 128_000, reasons: true };
const LARGE = { ...REASONING, contextWindow: 1_050_000 };

const MODELS = new Map([
  ...["gpt-5", "gpt-5-mini", "gpt-5-nano", "gpt-5.1", "gpt-5.2", "gpt-5.3-codex", "gpt-5.4-mini"].map(
    (name) => [name, REASONING] as const,
  ),
  ...["gpt-5.4", "gpt-5.5", "gpt-5.6", "gpt-5.6-sol", "gpt-5.6-terra", "gpt-5.6-luna"].map(
    (name) => [name, LARGE] as const,
  ),
  ...["gpt-6-sol", "gpt-6-luna", "gpt-6-astra", "gpt-6.1-sol", "gpt-6.1-terra"].map(
    (name) => [name, LARGE] as const,
  ),
  ["gpt-4.1", { contextWindow: 1_047_576, maxOutput: 32_768, reasons: false }],
  ["gpt-4o", { contextWindow: 128_000, maxOutput: 16_384, reasons: false }],
]);

const CALLS = {
  function: { prefix: "fc", type: "function_call", field: "arguments" },
  custom: { prefix: "ctc", type: "custom_tool_call", field: "input" },
};

/** One output item: as it opens, the events that fill it, and as it is when done. */
interface Item {
  added: object;
  events: StreamEvent[];
  done: object;
  /** As the final response has it. */
  completed?: object;
}

export function responsesFront(options: HostOptions): Front {
  const service = new ConversationService(options);
  return {
    model: "gpt-5.5",
    variables: (url, key) => ({ OPENAI_API_KEY: key, OPENAI_BASE_URL: `${url}/v1` }),
    authenticate: (exchange) => checkBearer(exchange, options.apiKey),

    async serve(exchange) {
      const { route, body, responder } = exchange;
      if (route === "GET /v1/models") {
        const names = [...MODELS.keys(), ...(options.extraModels ?? [])];
        const data = names.map((id) => ({ id, object: "model", created: 0, owned_by: "system" }));
        return responder.json({ object: "list", data });
      }
      if (route !== "POST /v1/responses") throw new Refusal(notImplemented(route), 404);
      const request = parseRequest(responsesRequest, body);
      const answer = await service.create(conversationOf(request), termsOf(request, options), exchange);
      await responder.answer(answer, encode(answer, request));
    },

    errorResponse: openAiError,
    responseHeaders: (status, requestId) => openAiHeaders(service.limiter, status, requestId),
  };
}

function termsOf(request: ResponsesRequest, options: HostOptions): Terms {
  const model = options.extraModels?.includes(request.model) ? REASONING : MODELS.get(request.model);
  if (!model) {
    const message = `The requested model '${request.model}' does not exist.`;
    throw new Refusal(message, 400, { errorCode: "model_not_found", param: "model" });
  }
  const unsupported = (param: string): Refusal =>
    new Refusal(`Unsupported parameter: '${param}' is not supported with this model.`, 400, {
      errorCode: "unsupported_parameter",
      param,
    });
  const effort = request.reasoning?.effort;
  const thinks = model.reasons && effort !== "none";
  if (effort && !model.reasons) throw unsupported("reasoning.effort");
  if (thinks && typeof request.temperature === "number") throw unsupported("temperature");
  if (thinks && typeof request.top_p === "number") throw unsupported("top_p");

  const minutes = request.prompt_cache_retention === "24h" ? 24 * 60 : request.prompt_cache_options ? 30 : 5;
  return {
    ...model,
    thinks,
    cache: { ...OPENAI_CACHE, lifetimeMs: minutes * 60_000 },
    cacheScope: [request.prompt_cache_key, effort, request.text],
    checkFit(tokens, window) {
      if (tokens <= window) return;
      const message =
        "Your input exceeds the context window of this model. Please adjust your input and try again.";
      throw new Refusal(message, 400, { errorCode: "context_length_exceeded", param: "input" });
    },
  };
}

function encode(answer: Answer, request: ResponsesRequest): Encoding {
  const { usage, reply } = answer;
  const digits = randomHex(48);
  const items = answer.outputs.flatMap((output, index) =>
    itemOf(output, digits + index.toString(16).padStart(2, "0"), request, reply.noisy),
  );
  const opening = openingResponse(`resp_${digits}`, request);
  const isRefused = answer.ending.stop_reason === "refusal";
  const reason = isTruncated(answer) ? "max_output_tokens" : isRefused ? "content_filter" : null;
  const whole = {
    ...opening,
    status: reason ? "incomplete" : "completed",
    incomplete_details: reason && { reason },
    service_tier: "default",
    output: items.map(({ done, completed }) => completed ?? done),
    usage: {
      input_tokens: promptTokens(usage),
      input_tokens_details: { cached_tokens: usage.cache_read_input_tokens },
      output_tokens: usage.output_tokens,
      output_tokens_details: { reasoning_tokens: usage.output_tokens_details.thinking_tokens },
      total_tokens: promptTokens(usage) + usage.output_tokens,
    },
  };
  const events: StreamEvent[] = [
    { type: "response.created", response: opening },
    { type: "response.in_progress", response: opening },
    ...items.flatMap(({ added, events, done }, output_index) =>
      [
        { type: "response.output_item.added", item: added },
        ...events,
        { type: "response.output_item.done", item: done },
      ].map((event) => ({ ...event, output_index })),
    ),
    { type: `response.${whole.status}`, response: whole },
  ];
  const noise = [{ type: "keepalive" }, { type: "response.future_event" }];
  const numbered = (list: StreamEvent[], first = 0): Frame[] =>
    list.map((event, at) => ({
      data: namedEvent({ ...event, sequence_number: first + at }),
      paces: Number(event.type.endsWith(".delta")),
    }));

  return {
    contentType: EVENT_STREAM,
    whole: () => whole,
    frames: () =>
      numbered(reply.noisy ? events.flatMap((event, at) => (at > 0 ? [...noise, event] : [event])) : events),
    closingFrames: 1,
    failure(failure, _requestId, sent) {
      const { error } = openAiError(failure).body;
      const response = { ...opening, status: "failed", error: { code: error.code, message: error.message } };
      return numbered(
        [
          { type: "error", error },
          { type: "response.failed", response },
        ],
        sent,
      );
    },
  };
}

/** A response repeats the request's settings. */
function openingResponse(id: string, request: ResponsesRequest): object {
  return {
    ...{ id, object: "response", created_at: Math.floor(Date.now() / 1000), status: "in_progress" },
    ...{ background: false, error: null, incomplete_details: null, output: [], usage: null },
    ...{ max_tool_calls: null, previous_response_id: null, service_tier: "auto", top_logprobs: 0 },
    model: request.model,
    instructions: request.instructions ?? null,
    max_output_tokens: request.max_output_tokens ?? null,
    parallel_tool_calls: request.parallel_tool_calls ?? true,
    prompt_cache_key: request.prompt_cache_key ?? null,
    prompt_cache_retention: request.prompt_cache_retention ?? null,
    reasoning: { effort: "medium", summary: null, ...request.reasoning },
    safety_identifier: request.safety_identifier ?? null,
    store: request.store,
    temperature: request.temperature ?? 1,
    text: { format: { type: "text" }, verbosity: "medium", ...request.text },
    tool_choice: request.tool_choice ?? "auto",
    tools: request.tools,
    top_p: request.top_p ?? 1,
    truncation: request.truncation ?? "disabled",
    user: request.user ?? null,
    metadata: request.metadata ?? {},
  };
}

function itemOf(output: Output, digits: string, request: ResponsesRequest, noisy = false): Item[] {
  const { block, json = "", tokens } = output;
  const status = output.cut ? "incomplete" : "completed";
  const deltas = (type: string, text: string, fields: object): StreamEvent[] =>
    fragmentsOf(text, noisy).map((delta) => ({ type, ...fields, delta, obfuscation: randomHex(8) }));

  switch (block.type) {
    case "thinking":
    case "redacted_thinking": {
      const id = `rs_${digits}`;
      const sealed = sealReasoning(tokens);
      const isIncluded = request.include?.includes("reasoning.encrypted_content");
      const text = block.type === "thinking" && request.reasoning?.summary ? block.thinking : "";
      const part = { type: "summary_text", text };
      const item = (stage: keyof typeof ENCRYPTED): object => ({
        ...{ id, type: "reasoning", encrypted_content: isIncluded ? ENCRYPTED[stage] + sealed : undefined },
        summary: text && stage !== "added" ? [part] : [],
      });
      const at = { item_id: id, summary_index: 0 };
      const events = [
        { type: "response.reasoning_summary_part.added", ...at, part: { ...part, text: "" } },
        ...deltas("response.reasoning_summary_text.delta", text, at),
        { type: "response.reasoning_summary_text.done", ...at, text },
        { type: "response.reasoning_summary_part.done", ...at, part },
      ];
      return [
        {
          added: item("added"),
          events: text ? events : [],
          done: item("done"),
          completed: item("completed"),
        },
      ];
    }
    case "text": {
      const item = { id: `msg_${digits}`, type: "message", role: "assistant" };
      const part = { type: "output_text", annotations: [], logprobs: [], text: block.text };
      const at = { item_id: item.id, content_index: 0 };
      const events = [
        { type: "response.content_part.added", ...at, part: { ...part, text: "" } },
        ...deltas("response.output_text.delta", block.text, { ...at, logprobs: [] }),
        { type: "response.output_text.done", ...at, text: block.text, logprobs: [] },
        { type: "response.content_part.done", ...at, part },
      ];
      return [
        {
          added: { ...item, status: "in_progress", content: [] },
          events,
          done: { ...item, status, content: [part] },
        },
      ];
    }
    case "tool_use": {
      const {
        type: kind = "function",
        name = block.name,
        namespace,
      } = toolsOf(request).get(block.name) ?? {};
      const { prefix, type, field } = CALLS[kind];
      const item = { id: `${prefix}_${digits}`, type, call_id: `call_${randomHex(24)}`, name, namespace };
      const text = kind === "custom" ? z.string().catch("").parse(block.input.input) : json;
      const events = [
        ...deltas(`response.${type}_${field}.delta`, text, { item_id: item.id }),
        { type: `response.${type}_${field}.done`, item_id: item.id, [field]: text },
      ];
      return [
        {
          added: { ...item, status: "in_progress", [field]: "" },
          events,
          done: { ...item, status, [field]: text },
        },
      ];
    }
    default:
      return [];
  }
}
