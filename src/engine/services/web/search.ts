import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import type { Binding } from "../../../protocol/values.ts";
import type { Block, Message } from "../model/messages.ts";

// The model service runs these searches itself, inside a reply.

const WEB_SEARCH: Anthropic.WebSearchTool20250305 = {
  type: "web_search_20250305",
  name: "web_search",
  max_uses: 5,
};

const Search = z.object({ query: z.string() }).catch({ query: "" });

export function searchTools({ webSearch, plain }: Binding["model"]): Anthropic.WebSearchTool20250305[] {
  return webSearch && !plain ? [WEB_SEARCH] : [];
}

export function queriesIn(blocks: readonly Block[]): string[] {
  return blocks.flatMap((block) => (block.type === "server_tool_use" ? Search.parse(block.input).query : []));
}

export function hasSearch(blocks: readonly Block[]): boolean {
  return blocks.some(({ type }) => type === "server_tool_use" || type === "web_search_tool_result");
}

/**
 * A reply that was paused, or that also calls tools, may leave a search for the next request to run.
 * Until then the service refuses anything but tool results.
 */
export function hasOpenSearch(messages: readonly Message[]): boolean {
  const blocks = messages.findLast(({ role }) => role === "assistant")?.content ?? [];
  const answered = blocks.flatMap((block) =>
    block.type === "web_search_tool_result" ? block.tool_use_id : [],
  );
  return blocks.some((block) => block.type === "server_tool_use" && !answered.includes(block.id));
}

/** The longest start of a conversation that words may follow. */
export function beforeOpenSearches(messages: readonly Message[]): readonly Message[] {
  if (!hasOpenSearch(messages)) return messages;
  return beforeOpenSearches(
    messages.slice(
      0,
      messages.findLastIndex(({ role }) => role === "assistant"),
    ),
  );
}
