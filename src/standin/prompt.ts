import { checkConversation } from "./conversation.ts";
import { Refusal } from "./errors.ts";
import type { Model } from "./models.ts";
import type { Block, PromptRequest, ThinkingBlock } from "./request.ts";
import {
  blockSegment,
  canonical,
  type Segment,
  settingsSegment,
  sumTokens,
  toolSegment,
} from "./segments.ts";
import { ThinkingChain } from "./signatures.ts";
import { Searches } from "./web-search.ts";

const MAX_BREAKPOINTS = 4;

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
      if (block.type !== "thinking" && block.type !== "redacted_thinking") addSigned(segment);
      else if (keepsThinking(block, path, chain, request)) segments.push(segment);
      else dropped.push(path);
    });
  });

  placeBreakpoints(segments, request);
  return { segments, tokens: sumTokens(segments), chain, dropped, searches };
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
