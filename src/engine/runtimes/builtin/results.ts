// How much a tool's result may hold, and the event that records it.
import type { NewEvent } from "../../../protocol/events.ts";
import type { OpenCall } from "../../../protocol/state.ts";
import { BYTES_PER_TOKEN, toolResult } from "../../services/model/messages.ts";
import type { AgentState } from "./state.ts";
import { MAX_RESULT_LENGTH, type ToolOutput } from "./tools/tool.ts";
import { nextRequestTokens } from "./window.ts";

/** In characters, for each of the calls that are still open. */
export function resultRoom(agent: AgentState): number {
  const { session } = agent.context;
  if (!session) return MAX_RESULT_LENGTH;
  const left = (agent.promptLimit - nextRequestTokens(agent, session)) * BYTES_PER_TOKEN;
  return Math.min(MAX_RESULT_LENGTH, Math.max(4000, Math.floor(left / session.calls.length)));
}

export function callResult(
  { context, services: { journal, secrets } }: AgentState,
  call: OpenCall,
  output: ToolOutput,
  failed: boolean,
): Extract<NewEvent, { type: "tool.finished" }> {
  const { text, image } = typeof output === "string" ? { text: output, image: undefined } : output;
  const body = journal.blobs.put(toolResult(call.id, secrets.mask(text), failed, image));
  return { type: "tool.finished", ...context.sessionIds, call: call.id, failed, body };
}
