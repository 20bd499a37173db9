// The Gemini API. Its thought signatures ride in the blocks that they came with.
import type { GoogleLanguageModelOptions } from "@ai-sdk/google";
import type { LanguageModelV3Message, LanguageModelV3TextPart } from "@ai-sdk/provider";
import { z } from "zod";
import type { TokenCounts } from "../provider.ts";
import { adapt, splitPrompt, type StreamReader, type Turn } from "./adapter.ts";

/** For Gemini 2.5. The most is what its Flash models take. */
const THINKING_BUDGETS = { low: 1024, medium: 8192, high: 16_384, xhigh: 24_576, max: 24_576 };

const NO_GIF: LanguageModelV3TextPart = {
  type: "text",
  text: "(This model cannot see a GIF. Convert it to PNG to look at it.)",
};

const count = z.number().catch(0);
const Chunk = z.object({
  candidates: z.array(z.object({ finishReason: z.string().nullish() })).nullish(),
  promptFeedback: z.object({ blockReason: z.string().nullish() }).nullish(),
  usageMetadata: z
    .object({
      promptTokenCount: count,
      cachedContentTokenCount: count,
      candidatesTokenCount: count,
      thoughtsTokenCount: count,
    })
    .nullish(),
});

export const GOOGLE = adapt({
  provider: "google",
  load: () => import("@ai-sdk/google"),

  // Google's own tools take the address without its version.
  baseUrl(configured) {
    const address = configured ?? "https://generativelanguage.googleapis.com";
    return /\/v\d\w*$/.test(address) ? address : `${address}/v1beta`;
  },

  takesImagesInResults: (model) => generationOf(model) >= 3,
  lookUp: ({ apiKey }, model) => ({
    path: model.includes("/") ? `/${model}` : `/models/${model}`,
    headers: { "x-goog-api-key": apiKey },
  }),

  capabilities: ({ plain }) => ({
    thinking: plain ? null : { type: "thoughts" },
    tools: [],
    caches: !plain,
    cacheTtlMs: 5 * 60_000,
    cacheStepTokens: 4096,
    // Thoughts count as output, even in a plain request.
    outputTokens: { usual: 32_000, most: 65_536 },
  }),

  prepare({ createGoogleGenerativeAI }, { baseUrl: baseURL, apiKey, fetch }, turn) {
    const { tools = [], prompt, ...call } = turn.call;
    // The library would turn each schema into Gemini's older form, which refuses much of what MCP servers send.
    const functionDeclarations = tools
      .filter((tool) => tool.type === "function")
      .map(({ name, description, inputSchema }) => ({
        name,
        description,
        parametersJsonSchema: inputSchema,
      }));
    const withTools: typeof fetch = (url, init) => {
      if (tools.length === 0 || typeof init?.body !== "string") return fetch(url, init);
      const body = { ...(JSON.parse(init.body) as object), tools: [{ functionDeclarations }] };
      return fetch(url, { ...init, body: JSON.stringify(body) });
    };
    return {
      model: createGoogleGenerativeAI({ baseURL, apiKey, fetch: withTools }).languageModel(turn.model),
      call: { ...call, prompt: prompt.map(withoutGifs), providerOptions: { google: optionsOf(turn) } },
      reader: new GeminiReader(),
    };
  },
});

/** A name without a number, such as `gemini-pro-latest`, is of a current model. Zero for another family. */
function generationOf(model: string): number {
  const match = /(?:^|\/)gemini-(\d+(?:\.\d+)?)?/.exec(model);
  return match ? Number(match[1] ?? 3) : 0;
}

function optionsOf({ model, effort, plain }: Turn): GoogleLanguageModelOptions {
  const generation = generationOf(model);
  if (plain || generation < 2.5) return {};
  const thinkingConfig = { includeThoughts: true };
  if (!effort) return { thinkingConfig };
  if (generation < 3)
    return { thinkingConfig: { ...thinkingConfig, thinkingBudget: THINKING_BUDGETS[effort] } };
  const highest = /gemini-4-(hydrogen|neon)/.test(model) ? "xhigh" : "high";
  const level = effort === "xhigh" || effort === "max" ? highest : effort;
  const thinkingLevel = level === "medium" && model.includes("gemini-3-pro") ? "high" : level;
  return { thinkingConfig: { ...thinkingConfig, thinkingLevel } };
}

/** The service refuses a request that holds one. */
function withoutGifs(message: LanguageModelV3Message): LanguageModelV3Message {
  const shown = <Part extends object>(part: Part): Part | typeof NO_GIF =>
    "mediaType" in part && part.mediaType === "image/gif" ? NO_GIF : part;
  if (message.role === "user") return { ...message, content: message.content.map(shown) };
  if (message.role !== "tool") return message;
  const content = message.content.map((part) =>
    part.type === "tool-result" && part.output.type === "content"
      ? { ...part, output: { ...part.output, value: part.output.value.map(shown) } }
      : part,
  );
  return { ...message, content };
}

class GeminiReader implements StreamReader {
  counts: TokenCounts = {};
  private hasEnded = false;

  read(event: unknown): void {
    const { candidates, promptFeedback, usageMetadata: usage } = Chunk.safeParse(event).data ?? {};
    this.hasEnded ||= Boolean(candidates?.[0]?.finishReason ?? promptFeedback?.blockReason);
    if (!usage?.promptTokenCount) return;
    // Each chunk has the totals so far.
    this.counts = {
      ...splitPrompt(usage.promptTokenCount, usage.cachedContentTokenCount),
      output: usage.candidatesTokenCount + usage.thoughtsTokenCount,
    };
  }

  isComplete(): boolean {
    return this.hasEnded;
  }
}
