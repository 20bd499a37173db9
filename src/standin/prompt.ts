import { Refusal } from "./errors.ts";
import { type Block, isThinking, type Message, type PromptRequest, type ThinkingBlock } from "./request.ts";
import { ThinkingChain, thinkingTokens } from "./signatures.ts";
import { checkConversation, type Model } from "./validation.ts";
import { Searches, unseal } from "./web-search.ts";

const MAX_BREAKPOINTS = 4;

const BYTES_PER_TOKEN = 4;

/** Images are not decoded, so each costs what a large one would. */
export const IMAGE_TOKENS = 1600;

/** What the model would read. */
export interface Prompt {
  /** In cache order: tools, system, messages. */
  segments: Segment[];
  tokens: number;
  /** Stands at the end of the prompt, ready to sign the reply. */
  chain: ThinkingChain;
  /** Paths of the thinking blocks that `drop_block` removed. */
  dropped: string[];
  searches: Searches;
}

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

/** Refuses a conversation that is malformed, was edited under its thinking, or has bad breakpoints. */
export function buildPrompt(request: PromptRequest, model: Model): Prompt {
  checkConversation(request.messages);
  const searches = new Searches(request);
  const segments: Segment[] = [];
  const chain = new ThinkingChain();
  const dropped: string[] = [];
  const addSigned = (segment: Segment): void => {
    segments.push(segment);
    chain.extend(canonical(segment));
  };

  segments.push(settingsSegment("tools", [request.model]));
  for (const tool of request.tools) addSigned(toolSegment(tool));

  segments.push(settingsSegment("system", [request.speed ?? "standard"]));
  for (const block of request.system) addSigned(blockSegment("system", "system", block));

  const effort = request.output_config.effort ?? model.defaultEffort;
  const hasImages = request.messages.some(({ content }) => content.some(holdsImage));
  segments.push(settingsSegment("messages", [request.tool_choice, request.thinking.type, effort, hasImages]));
  request.messages.forEach(({ role, content }, index) => {
    content.forEach((block, position) => {
      const segment = blockSegment("messages", role, block);
      const path = `messages.${index}.content.${position}`;
      if (!isThinking(block)) addSigned(segment);
      else if (keepsThinking(block, path, chain, request)) segments.push(segment);
      else dropped.push(path);
    });
  });

  placeBreakpoints(segments, request);
  return { segments, tokens: sumTokens(segments), chain, dropped, searches };
}

export function toolSegment({ cache_control, ...tool }: PromptRequest["tools"][number]): Segment {
  const identity = JSON.stringify(tool);
  const marks = ttls({ cache_control });
  return { tier: "tools", type: "tool", identity, tokens: countTokens(identity), marks };
}

/** Parameters that cost no tokens, but lose the cache from their tier on when they change. */
export function settingsSegment(tier: Segment["tier"], settings: unknown[]): Segment {
  return { tier, type: "settings", identity: JSON.stringify(settings), tokens: 0, marks: [] };
}

export function blockSegment(tier: Segment["tier"], role: Message["role"], block: Block): Segment {
  const identity = JSON.stringify([tier, role, block.type, identifyingFields(block)]);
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

export function sumTokens(parts: { tokens: number }[]): number {
  return parts.reduce((sum, { tokens }) => sum + tokens, 0);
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

/** Not the real tokenizer, but the same everywhere, so that usage adds up. */
export function countTokens(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

/** The longest run of whole characters that fits. */
export function firstTokens(text: string, tokens: number): string {
  if (countTokens(text) <= tokens) return text;
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(tokens * BYTES_PER_TOKEN));
  return text.slice(0, read);
}

function holdsImage(block: Block): boolean {
  return block.type === "image" || (block.type === "tool_result" && block.content.some(holdsImage));
}

function keepsThinking(
  block: ThinkingBlock,
  path: string,
  chain: ThinkingChain,
  request: PromptRequest,
): boolean {
  const verdict = chain.admit(block);
  if (verdict === "valid") return true;
  const invalid = `${path}: Invalid \`${block.type === "thinking" ? "signature" : "data"}\` in \`${block.type}\` block`;
  if (verdict === "forged") throw new Refusal(invalid);
  if (request.thinking.block_binding?.prefix_mismatch_behavior === "drop_block") return false;
  throw new Refusal(`${invalid}. The block is bound to a different conversation.`);
}

function placeBreakpoints(segments: Segment[], { cache_control }: PromptRequest): void {
  const last = segments.findLast(({ type }) => !["settings", "thinking", "redacted_thinking"].includes(type));
  if (cache_control && last) {
    if (last.marks.some((ttl) => ttl !== cache_control.ttl)) {
      throw new Refusal("cache_control: the top-level ttl conflicts with the ttl of the last block");
    }
    if (last.marks.length === 0) last.marks.push(cache_control.ttl);
  }

  const marks = segments.flatMap((segment) => segment.marks);
  if (marks.length > MAX_BREAKPOINTS) {
    throw new Refusal(
      `A maximum of ${MAX_BREAKPOINTS} blocks with cache_control may be provided. Found ${marks.length}.`,
    );
  }
  if (marks.some((ttl, index) => ttl === "1h" && marks[index - 1] === "5m")) {
    throw new Refusal("a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block");
  }
}

function identifyingFields(block: Block): unknown {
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
    case "tool_result": {
      const failed = block.is_error ?? block.status === "failed";
      return [block.tool_use_id, failed, block.content.map(identifyingFields)];
    }
  }
}

function marksOf(block: Block): Ttl[] {
  if (isThinking(block)) return [];
  return block.type === "tool_result" ? [...block.content, block].flatMap(ttls) : ttls(block);
}

function ttls({ cache_control }: Pick<PromptRequest, "cache_control">): Ttl[] {
  return cache_control ? [cache_control.ttl] : [];
}
