// Chat Completions, as Ollama, llama.cpp, vLLM and LiteLLM serve it. OpenRouter builds on this.
import type { createOpenAICompatible, OpenAICompatibleProviderSettings } from "@ai-sdk/openai-compatible";
import type {
  JSONObject,
  JSONValue,
  LanguageModelV3,
  LanguageModelV3Message,
  SharedV3ProviderMetadata,
} from "@ai-sdk/provider";
import { z } from "zod";
import { UsageError } from "../../../../protocol/failure.ts";
import { PROVIDERS } from "../../../../protocol/providers.ts";
import { isRecord } from "../../../base/json.ts";
import type { TokenCounts } from "../provider.ts";
import { adapt, type Endpoint, splitPrompt, type StreamReader } from "./adapter.ts";
import { describeModel, requireWholePrompt } from "./local-server.ts";
import type { AssistantPart } from "./prompt.ts";

/** Formats whose service refuses reasoning text that has no signature. */
const SIGNED_FORMATS = ["anthropic-claude-v1", "google-gemini-v1"];

const count = z.number().catch(0);
const Chunk = z.object({
  system_fingerprint: z.string().nullish(),
  choices: z
    .array(
      z.object({
        finish_reason: z.string().nullish(),
        delta: z
          .object({
            reasoning: z.string().nullish(),
            reasoning_content: z.string().nullish(),
            reasoning_details: z.array(z.custom<JSONObject>(Boolean)).nullish(),
          })
          .nullish(),
      }),
    )
    .nullish(),
  usage: z
    .object({
      prompt_tokens: count,
      completion_tokens: count,
      total_tokens: count,
      prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
      // LiteLLM's, for Claude.
      cache_creation_input_tokens: count,
      // OpenRouter's.
      cost: z.number().optional().catch(undefined),
      is_byok: z.boolean().catch(false),
      cost_details: z.object({ upstream_inference_cost: count }).nullish(),
    })
    .nullish(),
  // llama.cpp's.
  timings: z.object({ cache_n: count }).nullish(),
});

export const OPENAI_COMPATIBLE = adapt({
  provider: "openai-compatible",
  load: () => import("@ai-sdk/openai-compatible"),

  baseUrl(configured) {
    const { address } = PROVIDERS["openai-compatible"];
    if (!configured)
      throw new UsageError(
        `openai-compatible needs the server's address. Set model.baseUrl or ${address}, such as http://localhost:11434/v1.`,
      );
    return new URL(configured).pathname === "/" ? `${configured}/v1` : configured;
  },

  takesImagesInResults: () => false,
  describe: describeModel,

  capabilities: ({ plain }) => ({
    thinking: plain ? null : { type: "reasoning" },
    tools: [],
    caches: !plain,
    // A local server keeps its cache until it needs the room.
    cacheTtlMs: 60 * 60_000,
    cacheStepTokens: 256,
    outputTokens: { usual: 8192, most: plain ? 8192 : 32_000 },
  }),

  prepare({ createOpenAICompatible }, endpoint, turn) {
    const { effort, call } = turn;
    const reasoningEffort = effort === "xhigh" || effort === "max" ? "high" : (effort ?? undefined);
    return {
      model: chatModel(createOpenAICompatible, endpoint, turn.model),
      call: {
        ...call,
        prompt: call.prompt.map((message) => withJoinedText(withReasoning(message))),
        providerOptions: { chat: { reasoningEffort } },
      },
      reader: new ChatReader((reader, signal) => requireWholePrompt(endpoint, turn, reader, signal)),
    };
  },
});

export function chatModel(
  create: typeof createOpenAICompatible,
  { baseUrl: baseURL, apiKey, fetch }: Endpoint,
  model: string,
  transformRequestBody?: OpenAICompatibleProviderSettings["transformRequestBody"],
): LanguageModelV3 {
  const settings = { name: "chat", baseURL, apiKey, fetch, includeUsage: true, transformRequestBody };
  return create(settings).chatModel(model);
}

/** Sends reasoning back in the field that it came in. A server ignores or refuses the others. */
export function withReasoning(message: LanguageModelV3Message): LanguageModelV3Message {
  if (message.role !== "assistant") return message;
  const { reasoningField = "reasoning_content", reasoningDetails } =
    message.content[0]?.providerOptions?.chat ?? {};
  const text = message.content.map((part) => (part.type === "reasoning" ? part.text : "")).join("");
  const fields: JSONObject = reasoningDetails ? { reasoning_details: reasoningDetails } : {};
  if (text && !reasoningDetails && typeof reasoningField === "string") fields[reasoningField] = text;
  const content = message.content.filter((part) => part.type !== "reasoning").map(withGeminiSignature);
  return { ...message, content, providerOptions: { openaiCompatible: fields } };
}

/** The library reports the signature of a Gemini behind a gateway under one name, and looks for it under another. */
function withGeminiSignature(part: AssistantPart): AssistantPart {
  const thoughtSignature = part.providerOptions?.chat?.thoughtSignature;
  return thoughtSignature ? { ...part, providerOptions: { google: { thoughtSignature } } } : part;
}

/** Every server takes a string. Of a list, Ollama makes a message for each part, and others join them with nothing. */
function withJoinedText(message: LanguageModelV3Message): LanguageModelV3Message {
  if (message.role !== "user") return message;
  const texts = message.content.flatMap((part) => (part.type === "text" ? part.text : []));
  if (texts.length < message.content.length) return message;
  return { ...message, content: [{ type: "text", text: texts.join("\n\n") }] };
}

export class ChatReader implements StreamReader {
  counts: TokenCounts = {};
  isOllama = false;
  private hasFinishReason = false;
  private hasFinalUsage = false;
  private reasoningField: string | undefined;
  private readonly details: JSONObject[] = [];

  /** `check` may fail a complete stream, or return more to keep with the reply. */
  constructor(private readonly check?: (reader: ChatReader, signal: AbortSignal) => Promise<JSONObject>) {}

  read(event: unknown): void {
    const { system_fingerprint: fingerprint, choices, usage, timings } = Chunk.safeParse(event).data ?? {};
    const { delta, finish_reason: finishReason } = choices?.[0] ?? {};
    this.isOllama ||= fingerprint === "fp_ollama";
    this.hasFinishReason ||= Boolean(finishReason);
    if (delta?.reasoning && !delta.reasoning_content) this.reasoningField = "reasoning";
    for (const detail of delta?.reasoning_details ?? []) this.addDetail(detail);
    if (!usage) return;

    this.hasFinalUsage = this.hasFinishReason;
    const { prompt_tokens: prompt, prompt_tokens_details: cache } = usage;
    const cacheRead = cache?.cached_tokens ?? timings?.cache_n ?? 0;
    const cacheWrite = Math.max(cache?.cache_write_tokens ?? 0, usage.cache_creation_input_tokens);
    // With the person's own key at the service behind it, OpenRouter's cost is only its fee.
    const upstream = usage.is_byok ? (usage.cost_details?.upstream_inference_cost ?? 0) : 0;
    this.counts = {
      ...splitPrompt(prompt, cacheRead, cacheWrite),
      // Some services count reasoning in the total alone.
      output: Math.max(
        usage.completion_tokens,
        prompt >= cacheRead + cacheWrite ? usage.total_tokens - prompt : 0,
      ),
      ...(usage.cost !== undefined && { usd: usage.cost + upstream }),
    };
  }

  /** A gateway's ping, or usage without the empty list of choices. */
  isAside(event: unknown): boolean {
    return isRecord(event) && !event.choices;
  }

  /** Some servers send no usage, and some no `[DONE]`. */
  isComplete(sawDone: boolean): boolean {
    return this.hasFinishReason && (sawDone || this.hasFinalUsage);
  }

  async finish(signal: AbortSignal): Promise<SharedV3ProviderMetadata | undefined> {
    const isSendable = ({ type, format, signature }: JSONObject): boolean =>
      type !== "reasoning.text" || Boolean(signature) || !SIGNED_FORMATS.some((signed) => signed === format);
    const chat: JSONObject = {
      ...(this.reasoningField && { reasoningField: this.reasoningField }),
      ...(this.details.length > 0 && { reasoningDetails: this.details.filter(isSendable) }),
      ...(await this.check?.(this, signal)),
    };
    return Object.keys(chat).length > 0 ? { chat } : undefined;
  }

  /** Text and summaries stream in fragments, and a signature comes with the last. They go back whole. */
  private addDetail(detail: JSONObject): void {
    const last = this.details.at(-1);
    const field =
      detail.type === "reasoning.text" ? "text" : detail.type === "reasoning.summary" ? "summary" : null;
    const startsAnother = last?.signature && detail.text;
    if (!field || !last || last.type !== detail.type || last.index !== detail.index || startsAnother) {
      this.details.push({ ...detail });
      return;
    }
    const textIn = (value: JSONValue | undefined): string => (typeof value === "string" ? value : "");
    const text = textIn(last[field]) + textIn(detail[field]);
    Object.assign(last, Object.fromEntries(Object.entries(detail).filter(([, value]) => value)), {
      [field]: text,
    });
  }
}
