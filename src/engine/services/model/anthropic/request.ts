// pitwall's blocks and tools have the shape of the Messages API's, so they are sent as they are.
import type Anthropic from "@anthropic-ai/sdk";
import type { Message } from "../messages.ts";
import type { ModelRequest, Prompt } from "../provider.ts";

const BREAKPOINT = { cache_control: { type: "ephemeral" } } as const;

type Params = Anthropic.MessageCreateParamsNonStreaming;

/** Four cache breakpoints: after what all agents share, after what a project's tasks share, where the last request ended, and at the end. */
export function encodeRequest(request: ModelRequest): Params {
  const { prompt, messages: given, cachedMessages = 0, maxTokens, answeredBy } = request;
  const messages = typeof given === "string" ? [] : [...given];
  if (prompt.thinking) {
    addBreakpoint(messages, 0, 0);
    addBreakpoint(messages, cachedMessages - 1, -1);
    addBreakpoint(messages, messages.length - 1, -1);
  }
  return {
    ...encodePrompt(prompt),
    max_tokens: maxTokens,
    messages:
      typeof given === "string" ? [{ role: "user", content: given }] : (messages as Params["messages"]),
    model: (answeredBy ?? prompt).model,
    ...(answeredBy?.effort && { output_config: { effort: answeredBy.effort } }),
  };
}

export function encodePrompt(prompt: Prompt): Omit<Params, "max_tokens" | "messages"> {
  const { model, effort, system, thinking } = prompt;
  const tools = prompt.tools as Params["tools"];
  if (!thinking) return { model, tools, system };
  return {
    model,
    thinking: thinking as unknown as Anthropic.ThinkingConfigParam,
    ...(effort && { output_config: { effort } }),
    tools,
    system: [{ type: "text", text: system, ...BREAKPOINT }],
  };
}

function addBreakpoint(messages: Message[], messageIndex: number, blockIndex: number): void {
  const message = messages[messageIndex];
  const block = message?.content.at(blockIndex);
  if (!message || (block?.type !== "text" && block?.type !== "tool_result")) return;
  messages[messageIndex] = {
    ...message,
    content: message.content.with(blockIndex, { ...block, ...BREAKPOINT }),
  };
}
