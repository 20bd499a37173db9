import type { RuntimeSession } from "../../../../protocol/state.ts";
import type { ContextReport } from "../../../../protocol/views.ts";
import { type Block, blocksIn } from "../../../services/model/messages.ts";
import { tokensIn } from "../../../services/model/tokens.ts";
import { hasOpenSearch } from "../../../services/web/search.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { agentOf } from "../loop.ts";
import type { Transcript } from "./transcript.ts";

// How full a session's context window is.

/** The ids of the blobs that the next request adds. */
export function pendingBlocks(job: TaskHandle, session: RuntimeSession): string[] {
  const [{ task }, { transcript }] = [job, agentOf(job)];
  if (hasOpenSearch(transcript.messages)) return session.unsent;
  return [...session.unsent, ...task.messages.map(({ body }) => body)];
}

export function pendingContent(job: TaskHandle, session: RuntimeSession): Block[] {
  return pendingBlocks(job, session).flatMap((id) => blocksIn(job.journal.blobs, id));
}

/** The size of the next request: what the service counted last time, and an estimate for the rest. */
export function nextRequestTokens(job: TaskHandle, session: RuntimeSession): number {
  const { transcript } = agentOf(job);
  // Before the first reply, and on a server that counts nothing, all of it is an estimate.
  const counted = session.contextTokens > 0;
  const sent = (counted ? transcript.unanswered : transcript.messages).flatMap(({ content }) => content);
  const pending = pendingContent(job, session);
  return (counted ? session.contextTokens : fixedTokens(transcript)) + tokensIn([...sent, ...pending]);
}

/** Tools and system prompt are mostly prose, which takes fewer tokens than what `tokensIn` allows for. */
function fixedTokens({ version: { system, tools } }: Transcript): number {
  return Math.ceil(Buffer.byteLength(system + JSON.stringify(tools)) / 3);
}

export function contextReport(job: TaskHandle): ContextReport {
  const { task, session, journal } = job;
  const window = journal.eventsOfType(task.id, "session.started").length;
  const report = { task: task.alias, maxTokens: task.binding.model.maxContextTokens, window };
  if (!session) return { ...report, tokens: 0, parts: [] };

  const sizes = new Map([["tools and system prompt", fixedTokens(agentOf(job).transcript)]]);
  const toolOf = new Map<string, string>();
  const pending = {
    role: "user",
    content: pendingContent(job, session),
  };
  for (const { role, content } of [...agentOf(job).transcript.messages, pending]) {
    for (const block of content) {
      if (block.type === "tool_use") toolOf.set(block.id, block.name);
      const name = role === "assistant" ? (REPLY_PARTS[block.type] ?? "thinking") : userPart(block, toolOf);
      sizes.set(name, (sizes.get(name) ?? 0) + tokensIn([block]));
    }
  }
  const tokens = nextRequestTokens(job, session);
  const scale = tokens / [...sizes.values()].reduce((sum, size) => sum + size);
  const parts = [...sizes].map(([name, size]) => ({ name, tokens: Math.round(size * scale) }));
  return { ...report, tokens, parts: parts.sort((a, b) => b.tokens - a.tokens) };
}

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

function userPart(block: Block, toolOf: Map<string, string>): string {
  if (block.type === "tool_result") return `output of ${toolOf.get(block.tool_use_id) ?? "tools"}`;
  if (block.type === "image") return "attached images";
  const tag = block.type === "text" ? /^<(\w+)>/.exec(block.text)?.[1] : undefined;
  return TAGGED_PARTS[tag ?? ""] ?? "task memory and news";
}
