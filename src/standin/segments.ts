import { createHash } from "node:crypto";
import type { Block, Message, PromptRequest } from "./request.ts";
import { thinkingTokens } from "./signatures.ts";
import { countTokens, IMAGE_TOKENS } from "./tokens.ts";
import { unseal } from "./web-search.ts";

export type Ttl = "5m" | "1h";

/** One piece of a prompt, as the cache sees it. */
export interface Segment {
  tier: "tools" | "system" | "messages";
  type: Block["type"] | "tool" | "settings";
  /** Equal for two segments exactly when the model would read the same thing. */
  identity: string;
  tokens: number;
  /** The `cache_control` markers on it, or inside it. */
  marks: Ttl[];
}

type Marked = Pick<PromptRequest, "cache_control">;

export function toolSegment({ cache_control, ...tool }: PromptRequest["tools"][number]): Segment {
  const identity = JSON.stringify(tool);
  return {
    tier: "tools",
    type: "tool",
    identity,
    tokens: countTokens(identity),
    marks: ttls({ cache_control }),
  };
}

/** Parameters that cost no tokens, but lose the cache from their tier on when they change. */
export function settingsSegment(tier: Segment["tier"], settings: unknown[]): Segment {
  return { tier, type: "settings", identity: JSON.stringify(settings), tokens: 0, marks: [] };
}

export function blockSegment(tier: Segment["tier"], role: Message["role"], block: Block): Segment {
  const identity = JSON.stringify([tier, role, block.type, essence(block)]);
  return { tier, type: block.type, identity, tokens: blockTokens(block), marks: marksOf(block) };
}

/** The identity as a signature sees it: the order of JSON keys does not count. */
export function canonical({ type, identity }: Segment): string {
  if (type !== "tool" && type !== "tool_use") return identity;
  return JSON.stringify(JSON.parse(identity), (_key, value: unknown) => {
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}

export function digestOf(segments: Segment[]): string {
  const hash = createHash("sha256");
  for (const { identity } of segments) hash.update(identity);
  return hash.digest("base64");
}

export function sumTokens(parts: { tokens: number }[]): number {
  return parts.reduce((sum, { tokens }) => sum + tokens, 0);
}

function essence(block: Block): unknown {
  switch (block.type) {
    case "text":
      return block.text;
    case "image":
      return block.source;
    case "thinking":
      return block.signature;
    case "redacted_thinking":
      return block.data;
    case "tool_use":
    case "server_tool_use":
      return [block.id, block.name, block.input];
    case "web_search_tool_result":
      return Array.isArray(block.content)
        ? [block.tool_use_id, block.content.map((page) => [page.url, page.title, page.encrypted_content])]
        : [block.tool_use_id, block.content.error_code];
    case "tool_result":
      return [block.tool_use_id, block.is_error ?? block.status === "failed", block.content.map(essence)];
  }
}

export function blockTokens(block: Block): number {
  switch (block.type) {
    case "text":
      return countTokens(block.text);
    case "image":
      return IMAGE_TOKENS;
    case "thinking":
    case "redacted_thinking":
      return thinkingTokens(block);
    case "tool_use":
    case "server_tool_use":
      return countTokens(block.name) + countTokens(JSON.stringify(block.input));
    case "web_search_tool_result":
      return Array.isArray(block.content)
        ? countTokens(
            block.content.map((page) => page.url + page.title + unseal(page.encrypted_content)).join(""),
          )
        : countTokens(block.content.error_code);
    case "tool_result":
      return block.content.reduce((sum, inner) => sum + blockTokens(inner), countTokens(block.tool_use_id));
  }
}

function marksOf(block: Block): Ttl[] {
  if (block.type === "thinking" || block.type === "redacted_thinking") return [];
  return block.type === "tool_result" ? [...block.content, block].flatMap(ttls) : ttls(block);
}

function ttls({ cache_control }: Marked): Ttl[] {
  return cache_control ? [cache_control.ttl] : [];
}
