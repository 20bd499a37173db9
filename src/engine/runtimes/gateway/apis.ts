// The model APIs that the gateway serves: their routes, and what a request to each may ask for.
import type { ProviderName } from "../../../protocol/providers.ts";
import { isRecord } from "../../base/json.ts";
import { ChatReader } from "../../services/model/ai-sdk/chat.ts";
import { MessagesReader, ResponsesAndSearchReader, type UsageReader } from "./meter.ts";

export type Body = Record<string, unknown>;

/** As for the built-in loop. */
const MAX_SEARCHES = 5;

export interface Api {
  /** Each path below `/v1`, and whether a request to it costs money. */
  routes: Record<string, "paid" | "free">;
  /** The fields of a request that go on. A field in neither list is left out, since nobody has judged what it does. */
  fields: Set<string>;
  /** Those without which the request would mean something else, so that it is refused. */
  refusedFields: string[];
  /** The types of tool that reach no network. Most are run by the agent itself. */
  localTools: RegExp;
  /** Sets what metering and privacy need. */
  complete(body: Body, route: string): Body;
  reader(): UsageReader;
}

const words = (text: string): Set<string> => new Set(text.trim().split(/\s+/));

const MESSAGES: Api = {
  routes: { "/messages": "paid", "/messages/count_tokens": "free" },
  fields: words(`
    model messages system tools tool_choice max_tokens stream stop_sequences temperature top_p top_k thinking
    output_config output_format cache_control compaction context_management diagnostics metadata service_tier speed`),
  refusedFields: ["mcp_servers", "container", "thread", "resumption"],
  localTools: /^(custom$|(bash|text_editor|memory|computer)_\d|tool_search_tool_)/,
  complete: (body) =>
    Array.isArray(body.tools) ? { ...body, tools: body.tools.map(withSearchLimit) } : body,
  reader: () => new MessagesReader(),
};

const RESPONSES: Api = {
  routes: { "/responses": "paid", "/responses/compact": "paid" },
  fields: words(`
    model input instructions tools tool_choice parallel_tool_calls max_output_tokens max_tool_calls stream
    stream_options temperature top_p top_logprobs reasoning text include truncation context_management metadata
    client_metadata prompt_cache_key prompt_cache_options prompt_cache_retention safety_identifier user service_tier`),
  refusedFields: ["previous_response_id", "conversation", "prompt", "background"],
  localTools: /^(function|custom|namespace|local_shell|apply_patch|tool_search)$/,
  complete: (body, route) => ({
    ...body,
    ...(route === "/responses" && { store: false }),
    ...([body.tools].flat().some(isWebSearch) && { max_tool_calls: MAX_SEARCHES }),
  }),
  reader: () => new ResponsesAndSearchReader(),
};

const CHAT: Api = {
  routes: { "/chat/completions": "paid" },
  fields: words(`
    model messages tools tool_choice parallel_tool_calls max_tokens max_completion_tokens stream stop temperature top_p
    top_k min_p seed frequency_penalty presence_penalty repetition_penalty response_format reasoning reasoning_effort
    include_reasoning thinking enable_thinking chat_template_kwargs verbosity cache_control prompt_cache_key user
    service_tier`),
  refusedFields: ["web_search_options", "plugins", "models", "preset", "audio", "prediction"],
  localTools: /^(function|custom)$/,
  // A stream has no counts unless it is asked for them.
  complete: (body) => (body.stream ? { ...body, stream_options: { include_usage: true } } : body),
  reader: () => new ChatReader(),
};

const APIS: Partial<Record<ProviderName, Api>> = {
  anthropic: MESSAGES,
  openai: RESPONSES,
  "openai-compatible": CHAT,
  openrouter: {
    ...CHAT,
    complete: (body, route) => ({ ...CHAT.complete(body, route), usage: { include: true } }),
  },
};

/** A hosted agent is bound to no other provider. */
export function apiOf(provider: ProviderName): Api {
  const api = APIS[provider];
  if (!api) throw new Error(`pitwall's gateway does not serve ${provider}.`);
  return api;
}

export function isWebSearch(tool: unknown): tool is Body {
  return isRecord(tool) && typeof tool.type === "string" && tool.type.startsWith("web_search");
}

function withSearchLimit(tool: unknown): unknown {
  if (!isWebSearch(tool)) return tool;
  return { ...tool, max_uses: Math.min(Number(tool.max_uses) || MAX_SEARCHES, MAX_SEARCHES) };
}
