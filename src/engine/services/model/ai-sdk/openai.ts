// OpenAI's Responses API. Nothing is stored there, so reasoning comes encrypted and goes back with each request.
import type { OpenAILanguageModelResponsesOptions } from "@ai-sdk/openai";
import { z } from "zod";
import { isRecord } from "../../../base/json.ts";
import type { TokenCounts } from "../provider.ts";
import { adapt, splitPrompt, type StreamReader, type Turn } from "./adapter.ts";

const MIN_OUTPUT_TOKENS = 16;
const MAX_CACHE_KEY_LENGTH = 64;

const count = z.number().catch(0);
const WithUsage = z.object({
  usage: z.object({
    input_tokens: count,
    output_tokens: count,
    input_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
  }),
});

export const OPENAI = adapt({
  provider: "openai",
  load: () => import("@ai-sdk/openai"),
  baseUrl: (configured) => configured ?? "https://api.openai.com/v1",
  takesImagesInResults: () => true,
  accountHeaders,

  capabilities: ({ name, plain }) => ({
    thinking: plain ? null : { type: "reasoning" },
    tools: [],
    caches: !plain,
    cacheTtlMs: (gptVersion(name) >= 5.6 ? 30 : 5) * 60_000,
    cacheStepTokens: 128,
    // Reasoning counts as output, even in a plain request.
    outputTokens: { usual: 32_000, most: 128_000 },
  }),

  prepare({ createOpenAI }, { baseUrl: baseURL, apiKey, env, fetch }, turn) {
    const { call } = turn;
    return {
      model: createOpenAI({ baseURL, apiKey, headers: accountHeaders(env), fetch }).responses(turn.model),
      call: {
        ...call,
        maxOutputTokens: Math.max(MIN_OUTPUT_TOKENS, call.maxOutputTokens ?? 0),
        // Left to itself the service makes a schema strict, and the model then fills in every optional field.
        tools: call.tools?.map((tool) => ({ ...tool, strict: false })),
        providerOptions: { openai: optionsOf(turn) },
      },
      reader: new ResponsesReader(),
    };
  },
});

function accountHeaders(env: Record<string, string>): Record<string, string> {
  const [organization, project] = [env.OPENAI_ORG_ID?.trim(), env.OPENAI_PROJECT_ID?.trim()];
  return {
    ...(organization && { "openai-organization": organization }),
    ...(project && { "openai-project": project }),
  };
}

function optionsOf({ model, effort, plain, cacheKey }: Turn): OpenAILanguageModelResponsesOptions {
  const isKnown = /^(gpt-\d|chatgpt|o\d)/.test(model);
  // A gateway's own name says nothing of the model, so only an effort that the person chose shows that it reasons.
  const reasons = isKnown
    ? /^o\d/.test(model) || (gptVersion(model) >= 5 && !model.includes("-chat"))
    : effort !== null;
  return {
    store: false,
    promptCacheKey: cacheKey?.slice(0, MAX_CACHE_KEY_LENGTH),
    ...(reasons && { forceReasoning: true }),
    ...(reasons &&
      !plain && { reasoningSummary: "auto", reasoningEffort: effort && effortFor(model, effort) }),
  };
}

/** The nearest effort that the model takes. */
export function effortFor(model: string, effort: NonNullable<Turn["effort"]>): string {
  const version = gptVersion(model);
  if (/^gpt-5-pro/.test(model)) return "high";
  if (effort === "low" && /^gpt-5\.\d-pro/.test(model)) return "medium";
  if (version >= 5.6 || (effort !== "xhigh" && effort !== "max")) return effort;
  return version >= 5.2 || model.includes("codex-max") ? "xhigh" : "high";
}

/** Zero for another family. */
function gptVersion(model: string): number {
  return Number(/^gpt-(\d(?:\.\d+)?)/.exec(model)?.[1] ?? 0);
}

export class ResponsesReader implements StreamReader {
  counts: TokenCounts = {};
  private hasEnded = false;

  read(event: unknown): void {
    if (!isRecord(event) || !event.response) return;
    this.hasEnded ||= event.type === "response.completed" || event.type === "response.incomplete";
    const usage = WithUsage.safeParse(event.response).data?.usage;
    if (!usage) return;
    const cache = usage.input_tokens_details;
    this.counts = {
      ...splitPrompt(usage.input_tokens, cache?.cached_tokens ?? 0, cache?.cache_write_tokens),
      output: usage.output_tokens,
    };
  }

  isComplete(): boolean {
    return this.hasEnded;
  }
}
