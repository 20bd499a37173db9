// A request to the Responses API: its schema, its rules and its translation.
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
  openReasoning,
  parseArguments,
  partList,
  unimplemented,
  type TextBlock,
  textBlocks,
} from "./conversation.ts";
import { effort, functionFields, functionTool } from "./openai.ts";

/** The ids of one response's items begin with the same 16 digits. */
const ITEM_ID = /^[a-z]+_(\w{16})\w{34}$/;

/** `encrypted_content` differs between the events of one response. Only the first is not to be sent back. */
export const ENCRYPTED = { added: "gAAAAABa", done: "gAAAAABd", completed: "gAAAAABc" };

const status = z.enum(["in_progress", "completed", "incomplete"]).nullish();
const itemId = (kind: string): z.ZodType<string | null | undefined> =>
  z.string().max(64).startsWith(kind, `Expected an ID that begins with '${kind}'.`).nullish();

const inputText = z.strictObject({
  type: z.literal("input_text"),
  text: z.string(),
  prompt_cache_breakpoint: unimplemented("An explicit breakpoint"),
});
const inputImage = z.strictObject({
  type: z.literal("input_image"),
  image_url: z.string(),
  detail: z.enum(["auto", "low", "high", "original"]).nullish(),
});
const inputContent = partList(
  "input_text",
  z.discriminatedUnion("type", [inputText, inputImage], notImplemented("This type of content")),
);
const outputText = z.strictObject({
  type: z.literal("output_text"),
  text: z.string(),
  annotations: z.array(jsonObject).optional(),
  logprobs: z.array(jsonObject).nullish(),
});

const callableTool = [
  z.strictObject({ type: z.literal("function"), ...functionFields }),
  z.strictObject({
    type: z.literal("custom"),
    name: functionFields.name,
    description: functionFields.description,
    format: z
      .discriminatedUnion("type", [
        z.strictObject({ type: z.literal("text") }),
        z.strictObject({
          type: z.literal("grammar"),
          syntax: z.enum(["lark", "regex"]),
          definition: z.string(),
        }),
      ])
      .optional(),
  }),
] as const;
const tool = z.discriminatedUnion(
  "type",
  [
    ...callableTool,
    z.strictObject({
      type: z.literal("namespace"),
      name: functionFields.name,
      description: z.string(),
      tools: z.array(z.discriminatedUnion("type", callableTool)).min(1),
    }),
    // The client runs this one, and no script calls it.
    z.strictObject({
      type: z.literal("tool_search"),
      execution: z.literal("client"),
      description: z.string().nullish(),
      parameters: z.unknown(),
    }),
  ],
  notImplemented("A hosted tool"),
);

const callId = z.string().min(1).max(64);
const callFields = { status, call_id: callId, name: functionFields.name, namespace: z.string().nullish() };
const outputFields = { status, call_id: callId, output: inputContent };

const item = z.preprocess(
  (value) => (typeof value === "object" ? { type: "message", ...value } : value),
  z.discriminatedUnion(
    "type",
    [
      z.discriminatedUnion("role", [
        z.strictObject({
          type: z.literal("message"),
          role: z.enum(["user", "system", "developer"]),
          id: itemId("msg"),
          content: inputContent,
        }),
        z.strictObject({
          type: z.literal("message"),
          role: z.literal("assistant"),
          id: itemId("msg"),
          status,
          phase: z.enum(["commentary", "final_answer"]).nullish(),
          content: partList("output_text", outputText),
        }),
      ]),
      z.strictObject({
        type: z.literal("reasoning"),
        id: itemId("rs"),
        summary: z.array(z.strictObject({ type: z.literal("summary_text"), text: z.string() })),
        content: z.array(jsonObject).max(0).nullish(),
        encrypted_content: z.string().nullish(),
      }),
      z.strictObject({
        type: z.literal("function_call"),
        id: itemId("fc"),
        ...callFields,
        arguments: z.string(),
      }),
      z.strictObject({ type: z.literal("function_call_output"), id: itemId("fc"), ...outputFields }),
      z.strictObject({
        type: z.literal("custom_tool_call"),
        id: itemId("ctc"),
        ...callFields,
        input: z.string(),
      }),
      z.strictObject({ type: z.literal("custom_tool_call_output"), id: itemId("ctc"), ...outputFields }),
      z.strictObject({
        type: z.literal("additional_tools"),
        id: itemId("at"),
        role: z.literal("developer"),
        tools: z.array(tool),
      }),
      z.strictObject({ type: z.literal("item_reference"), id: z.string() }),
    ],
    notImplemented("This type of item"),
  ),
);

export const responsesRequest = z.strictObject({
  model: z.string(),
  input: z.preprocess(
    (input) => (typeof input === "string" ? [{ role: "user", content: input }] : input),
    z.array(item).min(1),
  ),
  instructions: z.string().nullish(),
  tools: z.array(tool).default([]),
  tool_choice: z.union([z.enum(["auto", "none", "required"]), jsonObject]).optional(),
  parallel_tool_calls: z.boolean().nullish(),
  max_output_tokens: z.int().min(16, "integer below minimum value. Expected a value >= 16").nullish(),
  reasoning: z
    .strictObject({
      effort: effort.nullish(),
      summary: z.enum(["auto", "concise", "detailed"]).nullish(),
      generate_summary: unimplemented("The older name of summary"),
      context: z.enum(["auto", "current_turn", "all_turns"]).nullish(),
      mode: z.enum(["standard", "pro"]).nullish(),
    })
    .nullish(),
  text: z.strictObject({ format: jsonObject.optional(), verbosity: z.string().nullish() }).optional(),
  include: z.array(z.string()).nullish(),
  store: z.boolean().default(true),
  stream: z.boolean().default(false),
  prompt_cache_key: z.string().max(64).nullish(),
  prompt_cache_retention: z.enum(["in_memory", "24h"]).nullish(),
  prompt_cache_options: z
    .strictObject({
      mode: z.literal("implicit", notImplemented("Explicit caching")).optional(),
      ttl: z.literal("30m").optional(),
    })
    .optional(),
  temperature: z.number().nullish(),
  top_p: z.number().nullish(),
  top_logprobs: z.int().nullish(),
  truncation: z.enum(["auto", "disabled"]).nullish(),
  service_tier: z.string().nullish(),
  safety_identifier: z.string().max(64).nullish(),
  user: z.string().optional(),
  metadata: z.record(z.string(), z.string()).nullish(),
  client_metadata: z.record(z.string(), z.string()).optional(),
  previous_response_id: unimplemented("Stored state"),
  conversation: unimplemented("Stored state"),
  context_management: unimplemented("Server-side compaction"),
  moderation: unimplemented("Moderation"),
  background: z.literal(false, notImplemented("Background mode")).nullish(),
});

export type ResponsesRequest = z.output<typeof responsesRequest>;
type Item = ResponsesRequest["input"][number];

type CallableTool = z.output<(typeof callableTool)[number]> & { namespace?: string };

/** A script gives a custom tool its text as `input`. */
const CUSTOM_INPUT = { type: "object", properties: { input: { type: "string" } }, required: ["input"] };

/** Every tool on offer, by the name that a script calls it: `NAMESPACE__NAME` outside the default namespace. */
export function toolsOf({ tools, input }: ResponsesRequest): Map<string, CallableTool> {
  const added = input.flatMap((item) => (item.type === "additional_tools" ? item.tools : []));
  const callable = [...tools, ...added].flatMap((tool): CallableTool[] => {
    if (tool.type === "tool_search") return [];
    return tool.type === "namespace"
      ? tool.tools.map((inner) => ({ ...inner, namespace: tool.name }))
      : [tool];
  });
  return new Map(callable.map((tool) => [fullName(tool), tool]));
}

function fullName({ name, namespace }: { name: string; namespace?: string | null }): string {
  return namespace && namespace !== "functions" ? `${namespace}__${name}` : name;
}

export function conversationOf(request: ResponsesRequest): Conversation {
  const { model, input, stream } = request;
  checkPairs(input);
  const system = textBlocks(request.instructions);
  const messages: Message[] = [];
  input.forEach((item, index) => {
    switch (item.type) {
      case "item_reference":
        throw notStored(item.id, request);
      case "reasoning":
        return append(messages, "assistant", reasoningOf(item, input[index + 1], request));
      case "additional_tools":
        return;
      case "function_call":
      case "custom_tool_call":
        return append(messages, "assistant", {
          type: "tool_use",
          id: item.call_id,
          name: fullName(item),
          input: "input" in item ? { input: item.input } : parseArguments(item.arguments),
        });
      case "function_call_output":
      case "custom_tool_call_output":
        return append(messages, "user", {
          type: "tool_result",
          tool_use_id: item.call_id,
          content: blocksOf(item.output),
        });
      case "message": {
        const blocks = blocksOf(item.content);
        const texts = blocks.filter((block) => block.type === "text");
        if (item.role === "assistant") append(messages, "assistant", ...texts);
        else if (item.role !== "user" && messages.length === 0) system.push(...texts);
        else append(messages, "user", ...blocks);
      }
    }
  });
  const tools = [...toolsOf(request)].map(([name, tool]) =>
    functionTool({ ...tool, name, ...(tool.type === "custom" && { parameters: CUSTOM_INPUT }) }),
  );
  return { model, system, tools, messages, stream, max_tokens: request.max_output_tokens ?? undefined };
}

function blocksOf(
  content: z.output<typeof inputContent> | z.output<typeof outputText>[],
): (TextBlock | ImageBlock)[] {
  return content.flatMap<TextBlock | ImageBlock>((part) =>
    part.type === "input_image" ? imageAt(part.image_url) : textBlocks(part.text),
  );
}

function checkPairs(input: Item[]): void {
  const open = new Set<string>();
  const ids = new Set<string>();
  const refusal = (message: string): Refusal => new Refusal(message, 400, { param: "input" });
  for (const item of input) {
    if ("id" in item && item.id) {
      if (ids.has(item.id)) throw refusal(`Duplicate item found with id ${item.id}.`);
      ids.add(item.id);
    }
    if (item.type === "function_call" || item.type === "custom_tool_call") open.add(item.call_id);
    if ("output" in item && !open.delete(item.call_id))
      throw refusal(`No tool call found for function call output with call_id ${item.call_id}.`);
  }
  const [unanswered] = open;
  if (unanswered) throw refusal(`No tool output found for function call ${unanswered}.`);
}

function reasoningOf(
  { id, encrypted_content }: Extract<Item, { type: "reasoning" }>,
  next: Item | undefined,
  request: ResponsesRequest,
): BlockOf<"assistant"> {
  if (!encrypted_content) throw notStored(id ?? "", request);
  const prefix = [ENCRYPTED.done, ENCRYPTED.completed].find((start) => encrypted_content.startsWith(start));
  const block = prefix && openReasoning(encrypted_content.slice(prefix.length));
  if (!block) {
    const message = `The encrypted content for item ${id} could not be verified.`;
    throw new Refusal(message, 400, { errorCode: "invalid_encrypted_content" });
  }
  if (!follows(next, id)) {
    const message = `Item '${id}' of type 'reasoning' was provided without its required following item.`;
    throw new Refusal(message, 400, { param: "input" });
  }
  return block;
}

/** Whether it is the output that came after this reasoning. One without an id is taken on trust. */
function follows(next: Item | undefined, reasoningId: string | null | undefined): boolean {
  if (!next || "output" in next) return false;
  if (next.type === "message" && next.role !== "assistant") return false;
  if (!("id" in next) || !next.id || !reasoningId) return true;
  return ITEM_ID.exec(next.id)?.[1] === ITEM_ID.exec(reasoningId)?.[1];
}

function notStored(id: string, { store }: ResponsesRequest): Refusal {
  if (store) return new Refusal(notImplemented("Stored state"));
  const message = `Item with id '${id}' not found. Items are not persisted when \`store\` is set to false. Try again with \`store\` set to true, or remove this item from your input.`;
  return new Refusal(message, 404, { param: "input" });
}
