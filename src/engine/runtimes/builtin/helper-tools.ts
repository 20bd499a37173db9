// What a helper may call. It is offered every tool, since the list is part of the cached prefix.
import { isServerTool } from "../../services/mcp/servers.ts";
import {
  type Block,
  BYTES_PER_TOKEN,
  IMAGE_TOKENS,
  type ToolCallBlock,
  toolResult,
} from "../../services/model/messages.ts";
import { reviewAction } from "../authorize.ts";
import { execute, markerProblem, MAX_AT_ONCE, onlyReads, READ_ONLY_TOOLS, withHosts } from "./execute.ts";
import type { AgentState } from "./state.ts";
import type { PreparedCall, ToolContext } from "./tools/tool.ts";

const LEAVE_IT = "Say in your answer what the agent should do.";
const NO_SHELL =
  "a helper has no shell. Use read, grep, list or search, and why for history. If only a command can tell, name it in your answer.";

const REFUSALS = new Map([
  ["bash", NO_SHELL],
  ["terminal", NO_SHELL],
  ["test", NO_SHELL],
  ["ask", "a helper cannot ask the developer. Say in your answer what is unclear."],
  ["notes", "a helper only reads, and keeps no notes. Put what you have learnt in your answer."],
  ["explore", "a helper cannot start another. Look for yourself, with search, grep and read."],
  ["skill", "a helper loads no skill. Use read for one that is in the repository."],
]);

/** The results of a reply's calls, in order. `tools.room` is each one's. */
export async function runHelperCalls(
  agent: AgentState,
  calls: ToolCallBlock[],
  tools: ToolContext,
): Promise<Block[]> {
  const { context } = agent;
  const runtime = withHosts(context, async (endpoint, network) => {
    const decision = await context.authorizeKnownHost(endpoint, network);
    return decision.allowed
      ? decision
      : { ...decision, reason: `${decision.reason} A helper cannot ask for it. ${LEAVE_IT}` };
  });
  const results: Block[] = [];
  for (let from = 0; from < calls.length; from += MAX_AT_ONCE) {
    const batch = calls
      .slice(from, from + MAX_AT_ONCE)
      .map((call) => runCall(agent, call, { ...tools, runtime }));
    for (const outcome of await Promise.allSettled(batch)) {
      if (outcome.status === "rejected") throw outcome.reason;
      results.push(...outcome.value);
    }
    tools.signal.throwIfAborted();
  }
  return results;
}

async function runCall(agent: AgentState, call: ToolCallBlock, tools: ToolContext): Promise<Block[]> {
  const { id, name, input } = call;
  const prepared = agent.prepareCall(name, input);
  const refusal = await whyRefused(agent, call, prepared, tools);
  if (refusal) return toolResult(id, `This call was refused: ${refusal}`, true);

  const { output, failed, lost } = await execute(agent, name, prepared, tools);
  // The helper pauses, and makes these calls again in the next sandbox.
  if (lost) throw lost;
  const { text, image } = typeof output === "string" ? { text: output, image: [] } : output;
  const images = [image].flat();
  const masked = agent.services.secrets.mask(text);
  return images.length * IMAGE_TOKENS * BYTES_PER_TOKEN > tools.room
    ? toolResult(id, `${masked}\n[The image is not shown: your context window has no room for it.]`, failed)
    : toolResult(id, masked, failed, images);
}

async function whyRefused(
  agent: AgentState,
  { name, input }: ToolCallBlock,
  prepared: PreparedCall,
  tools: ToolContext,
): Promise<string | null> {
  const general = `a helper only reads, with ${READ_ONLY_TOOLS.join(", ")}. ${LEAVE_IT}`;
  if (!READ_ONLY_TOOLS.includes(name) && !isServerTool(name)) return REFUSALS.get(name) ?? general;
  const action = await prepared.action(tools);
  if (!onlyReads(name, action)) return general;
  const review = await reviewAction(action, agent.context.policy);
  if (review?.decision === "deny") return review.reason;
  if (review?.decision === "ask") return `${review.reason} A helper cannot ask the developer. ${LEAVE_IT}`;
  return markerProblem(agent, name, input);
}
