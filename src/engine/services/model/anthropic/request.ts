// pitwall's blocks and tools have the shape of the Messages API's, so they are sent as they are.
import type Anthropic from "@anthropic-ai/sdk";
import { claudeModel } from "../catalog.ts";
import type { Message } from "../messages.ts";
import type { ModelRequest, Prompt } from "../provider.ts";
import { abridge, type Abridged } from "./kept-bytes.ts";

const BREAKPOINT = { cache_control: { type: "ephemeral" } } as const;
/** Fixed, since a change of it loses the cached messages. */
const THINKING_BUDGET = 4096;

type Params = Anthropic.MessageCreateParamsNonStreaming;

/** Each first message with its breakpoint. It is made once, since its bytes are kept by its identity. */
const openings = new WeakMap<Message, Message>();

export interface EncodedRequest extends Pick<Abridged<never>, "fill"> {
  params: Params;
}

/** Leaves out the messages before the breakpoints that move, and `fill` puts their bytes back. */
export function encodeAbridged(request: ModelRequest, mayBeEager: boolean): EncodedRequest {
  const params = encodeRequest(request, mayBeEager);
  const settled = Math.min(request.cachedMessages ?? 0, params.messages.length) - 1;
  const { messages, fill } = abridge(params.messages, settled);
  return { params: { ...params, messages }, fill };
}

/** Four cache breakpoints: after what all agents share, after what a project's tasks share, where the last request ended, and at the end. */
export function encodeRequest(request: ModelRequest, mayBeEager = true): Params {
  const { prompt, messages: given, cachedMessages = 0, maxTokens, answeredBy } = request;
  const messages = typeof given === "string" ? [] : [...given];
  const [first] = messages;
  if (prompt.thinking && first) {
    messages[0] = openings.get(first) ?? withBreakpoint(first, 0);
    openings.set(first, messages[0]);
    for (const index of [cachedMessages - 1, messages.length - 1])
      if (messages[index]) messages[index] = withBreakpoint(messages[index], -1);
  }
  const params: Params = {
    ...encodePrompt(mayBeEager ? prompt : { ...prompt, providerOptions: undefined }),
    max_tokens: maxTokens,
    messages:
      typeof given === "string" ? [{ role: "user", content: given }] : (messages as Params["messages"]),
    model: (answeredBy ?? prompt).model,
    ...(answeredBy?.effort && { output_config: { effort: answeredBy.effort } }),
  };
  const isOtherModel = params.model !== prompt.model;
  if (isOtherModel && prompt.thinking) params.thinking = thinkingOf(params.model);
  // A prompt without options was stored by an earlier pitwall, and goes out as it did then.
  return isOtherModel || prompt.providerOptions ? fitted(params) : params;
}

/** A model that is not in the table is taken for a new one. */
export function thinkingOf(model: string): Anthropic.ThinkingConfigParam {
  const { thinking = "adaptive" } = claudeModel(model) ?? {};
  if (thinking === "adaptive") return { type: "adaptive", display: "summarized" };
  return thinking === "budget" ? { type: "enabled", budget_tokens: THINKING_BUDGET } : { type: "disabled" };
}

/** With an effort and an output limit that the model takes. */
function fitted(params: Params): Params {
  const model = claudeModel(params.model);
  if (!model) return params;
  const { thinking, max_tokens: asked, output_config: config } = params;
  const wanted = config?.effort;
  // Each model that lacks `xhigh` or `max` has `high`, or no efforts at all.
  const effort = wanted && ([wanted, "high"] as const).find((level) => model.efforts.includes(level));
  const budget = thinking?.type === "enabled" ? thinking.budget_tokens : -1;
  return {
    ...params,
    output_config: effort ? { effort } : undefined,
    max_tokens: Math.min(model.outputTokens, asked > budget || asked === 0 ? asked : asked + budget),
  };
}

export function encodePrompt(prompt: Prompt): Omit<Params, "max_tokens" | "messages"> {
  const { model, effort, system, thinking } = prompt;
  const isEager = prompt.providerOptions?.eagerInput === true;
  const tools = prompt.tools?.map((tool) =>
    isEager && "input_schema" in tool ? { ...tool, eager_input_streaming: true } : tool,
  ) as Params["tools"];
  if (!thinking) return { model, tools, system };
  return {
    model,
    thinking: thinking as unknown as Anthropic.ThinkingConfigParam,
    ...(effort && { output_config: { effort } }),
    tools,
    system: [{ type: "text", text: system, ...BREAKPOINT }],
  };
}

function withBreakpoint(message: Message, blockIndex: number): Message {
  const block = message.content.at(blockIndex);
  if (block?.type !== "text" && block?.type !== "tool_result") return message;
  return { ...message, content: message.content.with(blockIndex, { ...block, ...BREAKPOINT }) };
}
