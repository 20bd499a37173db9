// A Chat Completions request, and OpenRouter's wider one: their schemas, their rules and their translation.
import { z } from "zod";
import { notImplemented, Refusal } from "../errors.ts";
import type { Message } from "../request.ts";
import {
  append,
  type BlockOf,
  type Conversation,
  imageAt,
  type ImageBlock,
  jsonObject,
  parseArguments,
  partList,
  unimplemented,
  type TextBlock,
  textBlocks,
} from "./conversation.ts";
import { effort, functionFields, functionTool } from "./openai.ts";

const marked = {
  cache_control: z
    .strictObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).default("5m") })
    .nullish(),
};

const text = z.strictObject({ type: z.literal("text"), text: z.string(), ...marked });
const image = z.strictObject({
  type: z.literal("image_url"),
  image_url: z.strictObject({ url: z.string(), detail: z.string().optional() }),
  ...marked,
});
const texts = partList("text", text);
const parts = partList(
  "text",
  z.discriminatedUnion("type", [text, image], notImplemented("This type of content")),
);

const reasoningDetail = z.strictObject({
  type: z.enum(["reasoning.text", "reasoning.summary", "reasoning.encrypted"]),
  text: z.string().nullish(),
  signature: z.string().nullish(),
  summary: z.string().optional(),
  data: z.string().optional(),
  id: z.string().nullish(),
  format: z.string().nullish(),
  index: z.int().nullish(),
});

const named = { name: z.string().optional(), ...marked };
const assistant = z.strictObject({
  role: z.literal("assistant"),
  content: texts.nullish(),
  refusal: z.string().nullish(),
  tool_calls: z
    .array(
      z.strictObject({
        id: z.string().min(1),
        type: z.literal("function"),
        function: z.strictObject({ name: z.string().min(1), arguments: z.string() }),
      }),
    )
    .min(1, "empty array. Expected an array with minimum length 1")
    .optional(),
  reasoning_content: z.string().nullish(),
  reasoning: z.string().nullish(),
  reasoning_details: z.array(reasoningDetail).optional(),
  ...named,
});

const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.enum(["system", "developer"]), content: texts, ...named }),
  z.strictObject({ role: z.literal("user"), content: parts, ...named }),
  assistant,
  z.strictObject({ role: z.literal("tool"), tool_call_id: z.string(), content: parts, ...named }),
]);

export const chatRequest = z.strictObject({
  model: z.string(),
  messages: z.array(message).min(1),
  tools: z
    .array(
      z.strictObject({
        type: z.literal("function", notImplemented("A hosted tool")),
        function: z.strictObject(functionFields),
        eager_input_streaming: z.boolean().optional(),
        ...marked,
      }),
    )
    .optional(),
  tool_choice: z.union([z.enum(["auto", "none", "required"]), jsonObject]).optional(),
  parallel_tool_calls: z.boolean().optional(),
  max_tokens: z.int().positive().nullish(),
  max_completion_tokens: z.int().positive().nullish(),
  stream: z.boolean().default(false),
  stream_options: z.strictObject({ include_usage: z.boolean().optional() }).nullish(),
  reasoning_effort: effort.nullish(),
  response_format: jsonObject.optional(),
  prompt_cache_key: z.string().max(64).optional(),
  n: z.literal(1, notImplemented("More than one choice")).nullish(),
  temperature: z.number().nullish(),
  top_p: z.number().nullish(),
  frequency_penalty: z.number().nullish(),
  presence_penalty: z.number().nullish(),
  seed: z.int().nullish(),
  logprobs: z.boolean().nullish(),
  top_logprobs: z.int().nullish(),
  service_tier: z.string().nullish(),
  store: z.boolean().nullish(),
  user: z.string().optional(),
  moderation: unimplemented("Moderation"),
  web_search_options: unimplemented("Web search"),
});

export const openRouterRequest = chatRequest.extend({
  reasoning: z
    .strictObject({
      effort: effort.optional(),
      max_tokens: z.int().optional(),
      enabled: z.boolean().optional(),
      exclude: z.boolean().optional(),
      summary: z.string().optional(),
    })
    .refine(
      ({ effort, max_tokens }) => !(effort && max_tokens),
      "Only one of effort and max_tokens can be specified",
    )
    .optional(),
  include_reasoning: z.boolean().optional(),
  verbosity: effort.optional(),
  usage: z.strictObject({ include: z.boolean() }).optional(),
  provider: jsonObject.optional(),
  models: z.array(z.string()).optional(),
  transforms: z.array(z.string()).optional(),
  plugins: z.array(jsonObject).optional(),
  preset: unimplemented("A preset"),
  session_id: z.string().max(256).optional(),
  ...marked,
});

export type ChatRequest = z.output<typeof chatRequest>;
export type OpenRouterRequest = z.output<typeof openRouterRequest>;
export type AssistantMessage = z.output<typeof assistant>;

/** Reads a message's reasoning. It is `due` when the message made calls since the user last spoke. */
export type ReasoningReader = (
  message: AssistantMessage,
  index: number,
  due: boolean,
) => BlockOf<"assistant">[];

export function conversationOf(request: ChatRequest, reasoningOf: ReasoningReader): Conversation {
  const { model, stream } = request;
  if (request.stream_options && !stream)
    throw new Refusal("The 'stream_options' parameter is only allowed when 'stream' is enabled.");
  if (request.tool_choice && !request.tools?.length)
    throw new Refusal("Invalid value for 'tool_choice': it is only allowed when 'tools' are specified.");
  checkPairs(request.messages);

  const system: TextBlock[] = [];
  const messages: Message[] = [];
  const lastSpoken = request.messages.findLastIndex(({ role }) => role === "user");
  request.messages.forEach((message, index) => {
    const blocks = blocksOf(message.content);
    const onlyText = blocks.filter((block) => block.type === "text");
    if (message.role === "assistant") {
      const calls = (message.tool_calls ?? []).map(({ id, function: call }) => ({
        ...({ type: "tool_use", id, name: call.name } as const),
        input: parseArguments(call.arguments),
      }));
      if (calls.length === 0 && !message.content)
        throw new Refusal(`messages.${index}: an assistant message needs content or tool_calls`);
      const reasoning = reasoningOf(message, index, calls.length > 0 && index > lastSpoken);
      append(messages, "assistant", ...reasoning, ...markLast([...onlyText, ...calls], message));
    } else if (message.role === "tool") {
      const result = { type: "tool_result" as const, tool_use_id: message.tool_call_id, content: blocks };
      append(messages, "user", ...markLast([result], message));
    } else if (message.role !== "user" && messages.length === 0) system.push(...markLast(onlyText, message));
    else append(messages, "user", ...markLast(blocks, message));
  });
  const tools = (request.tools ?? []).flatMap((tool) => markLast([functionTool(tool.function)], tool));
  const max_tokens = request.max_completion_tokens ?? request.max_tokens ?? undefined;
  return { model, system, tools, messages, stream, max_tokens };
}

/** The schema is OpenRouter's in what lies inside messages and tools. A plain server knows less. */
export function checkPlainChat({ messages, tools = [] }: ChatRequest): void {
  const partsOf = ({ content }: ChatRequest["messages"][number]): object[] => content ?? [];
  for (const holder of [...tools, ...messages, ...messages.flatMap(partsOf)]) {
    const extra = ["cache_control", "reasoning_details", "eager_input_streaming"].find(
      (key) => key in holder,
    );
    if (extra) throw new Refusal(`${extra}: Extra inputs are not permitted`);
  }
  if (
    messages.some(
      (message) => message.role === "tool" && partsOf(message).some((part) => "image_url" in part),
    )
  )
    throw new Refusal("Image URLs are only allowed for messages with role 'user', but this has role 'tool'.");
}

function blocksOf(content: z.output<typeof parts> | null | undefined): (TextBlock | ImageBlock)[] {
  return (content ?? []).flatMap((part) =>
    markLast<TextBlock | ImageBlock>(
      part.type === "text" ? textBlocks(part.text) : [imageAt(part.image_url.url)],
      part,
    ),
  );
}

function markLast<Holder extends object>(
  blocks: Holder[],
  { cache_control }: z.output<z.ZodObject<typeof marked>>,
): Holder[] {
  return blocks.map((block, at) =>
    cache_control && at === blocks.length - 1 ? { ...block, cache_control } : block,
  );
}

function checkPairs(messages: ChatRequest["messages"]): void {
  let open = new Set<string>();
  for (const message of [...messages, null]) {
    if (message?.role === "tool") {
      if (open.delete(message.tool_call_id)) continue;
      throw new Refusal(
        "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.",
      );
    }
    if (open.size > 0) {
      throw new Refusal(
        `An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'. The following tool_call_ids did not have response messages: ${[...open].join(", ")}`,
      );
    }
    open = new Set(message?.role === "assistant" ? message.tool_calls?.map(({ id }) => id) : []);
  }
}
