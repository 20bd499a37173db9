// How full a session's context window is, and what its next request will cost.
import { type BoundModel, modelOf } from "../../../protocol/models.ts";
import type { RuntimeSession } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import type { ContextReport } from "../../../protocol/views.ts";
import { limitsOf } from "../../services/model/catalog.ts";
import { billOf } from "../../services/model/cost.ts";
import { type Block, hasOpenSearch, tokensIn } from "../../services/model/messages.ts";
import type { TokenCounts } from "../../services/model/provider.ts";
import type { AgentState } from "./state.ts";

/** Estimates leave out what a server's chat template adds. */
const WINDOW_MARGIN = 0.98;
const MIN_OUTPUT_TOKENS = 256;

const REPLY_PARTS: Partial<Record<Block["type"], string>> = {
  text: "the agent's words",
  tool_use: "tool calls",
  server_tool_use: "web searches",
  web_search_tool_result: "web searches",
};

const TAGGED_PARTS: Record<string, string> = {
  project: "guides and shared memory",
  goal: "goal and instructions",
  instruction: "goal and instructions",
  earlier: "turns of the last window",
};

/** The ids of the blobs that the next request adds. */
export function pendingBlocks(agent: AgentState, session: RuntimeSession): string[] {
  if (hasOpenSearch(agent.transcript.messages)) return session.unsent;
  return [...session.unsent, ...agent.context.task.messages.map(({ body }) => body)];
}

export function pendingContent(agent: AgentState, session: RuntimeSession): Block[] {
  return pendingBlocks(agent, session).flatMap((id) => agent.transcript.piece(id).blocks);
}

/** The size of the next request: what the service counted last time, and an estimate for the rest. */
export function nextRequestTokens(agent: AgentState, session: RuntimeSession): number {
  const { transcript } = agent;
  const pending = pendingBlocks(agent, session).reduce((sum, id) => sum + transcript.piece(id).tokens, 0);
  // Before the first reply, and on a server that counts nothing, all of it is an estimate.
  if (session.contextTokens === 0) return transcript.fixedTokens + transcript.tokens + pending;
  return transcript.unanswered.reduce(
    (sum, { content }) => sum + tokensIn(content),
    session.contextTokens + pending,
  );
}

/** As many of the `wanted` output tokens as the model can give, and as fit in its window after the prompt. */
export function fittingOutput(model: BoundModel, wanted: number, promptTokens: number): number {
  const { outputTokens = Infinity } = limitsOf(model.provider, model.name);
  const room = Math.floor((model.contextTokens ?? Infinity) * WINDOW_MARGIN) - promptTokens;
  return Math.min(wanted, outputTokens, Math.max(room, MIN_OUTPUT_TOKENS));
}

/** The output limit of the next turn. */
export function turnOutput(agent: AgentState, promptTokens: number): number {
  const { model, capabilities, asksForLongReplies } = agent;
  const { usual, most } = capabilities.outputTokens;
  if (asksForLongReplies) return fittingOutput(model, most, promptTokens);
  // A server that has not told its window may have none larger than `context.maxTokens`.
  const { maxContextTokens } = agent.context.task.binding.model;
  const room = Math.floor(Math.max(maxContextTokens * WINDOW_MARGIN - promptTokens, maxContextTokens / 6));
  return fittingOutput(model, model.baseUrl === null ? usual : Math.min(usual, room), promptTokens);
}

/** `marked`: up to where the request says, and writes are counted. `automatic`: in steps, as the service sees fit. */
export function cachingOf({
  capabilities: { caches, cacheStepTokens },
}: Pick<AgentState, "capabilities">): "marked" | "automatic" | "none" {
  if (!caches) return "none";
  return cacheStepTokens === 0 ? "marked" : "automatic";
}

export function isCacheCold(
  { capabilities }: Pick<AgentState, "capabilities">,
  session: RuntimeSession,
  now: number,
): boolean {
  return session.cachedTokens > 0 && now - session.cacheUsedAt >= capabilities.cacheTtlMs;
}

/** An estimate of the prompt that the session sent to `model` at `sentAt`, for when the service has not counted it. */
export function estimatePrompt(
  agent: AgentState,
  session: RuntimeSession,
  model: string,
  sentAt: number,
): TokenCounts {
  const tokens = nextRequestTokens(agent, session);
  // A server that has answered without caching anything will not begin now.
  const writes = cachingOf(agent) === "marked" && (session.turns === 0 || session.cachedTokens > 0);
  const cached = model === session.model && !isCacheCold(agent, session, sentAt) ? session.cachedTokens : 0;
  const fresh = Math.max(0, tokens - cached);
  return { cacheRead: cached, [writes ? "cacheWrite" : "input"]: fresh };
}

/** For the request that was in flight when the engine died: its prompt, and a reply of the task's average length. */
export function billOfLostRequest(agent: AgentState): Bill | null {
  const { session, execution, task } = agent.context;
  if (!session || !execution.step) return null;
  const { roles, prices } = task.binding.model;
  const isApart = session.phase === "summarising" && roles.summary !== null;
  const { provider, name } = modelOf(task.binding.model, isApart ? "summary" : agent.context.role);
  const model = isApart ? name : session.model;
  const output = Math.round(task.usage.output / Math.max(1, task.spent.turns));
  try {
    return billOf(provider, model, prices, {
      ...estimatePrompt(agent, session, model, execution.step.since),
      output,
    });
  } catch (error) {
    // A transcript that cannot be read must not keep the engine from starting.
    console.error(`Could not size the last request of ${task.alias}:`, error);
    return billOf(provider, model, prices, { input: session.contextTokens, output });
  }
}

export function contextReport(agent: AgentState): ContextReport {
  const { task, session } = agent.context;
  const window = agent.services.journal.eventsOfType(task.id, "session.started").length;
  const report = { task: task.alias, maxTokens: agent.promptLimit, window };
  if (!session) return { ...report, tokens: 0, parts: [] };

  const sizes = new Map([["tools and system prompt", agent.transcript.fixedTokens]]);
  const toolOf = new Map<string, string>();
  const pending = { role: "user", content: pendingContent(agent, session) };
  for (const { role, content } of [...agent.transcript.messages, pending]) {
    for (const block of content) {
      if (block.type === "tool_use") toolOf.set(block.id, block.name);
      const name = role === "assistant" ? (REPLY_PARTS[block.type] ?? "thinking") : userPart(block, toolOf);
      sizes.set(name, (sizes.get(name) ?? 0) + tokensIn([block]));
    }
  }
  const tokens = nextRequestTokens(agent, session);
  const scale = tokens / [...sizes.values()].reduce((sum, size) => sum + size);
  const parts = [...sizes].map(([name, size]) => ({ name, tokens: Math.round(size * scale) }));
  return { ...report, tokens, parts: parts.sort((a, b) => b.tokens - a.tokens) };
}

function userPart(block: Block, toolOf: Map<string, string>): string {
  if (block.type === "tool_result") return `output of ${toolOf.get(block.tool_use_id) ?? "tools"}`;
  if (block.type === "image") return "attached images";
  const tag = block.type === "text" ? /^<(\w+)>/.exec(block.text)?.[1] : undefined;
  return TAGGED_PARTS[tag ?? ""] ?? "task memory and messages";
}
