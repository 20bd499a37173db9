// pitwall's messages and tools in the AI SDK's form. A message's form depends only on itself and those before it.
import type {
  JSONSchema7,
  LanguageModelV3FilePart,
  LanguageModelV3FunctionTool,
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  LanguageModelV3TextPart,
  LanguageModelV3ToolResultPart,
  SharedV3ProviderMetadata,
} from "@ai-sdk/provider";
import { type Block, textOf } from "../messages.ts";
import type { ModelRequest, Prompt, ToolDefinition } from "../provider.ts";
import { isRecord } from "./json.ts";

/** References that refer to others can multiply a schema's size at each level. */
const MAX_INLINED_REFERENCES = 200;

/** Keywords whose value is a schema or a list of them, and those whose value names schemas. */
const NESTING = [
  ...["items", "prefixItems", "additionalItems", "contains", "additionalProperties", "propertyNames"],
  ...["anyOf", "oneOf", "allOf", "not", "if", "then", "else"],
];
const NAMING = ["properties", "patternProperties", "dependentSchemas"];
const LEFT_OUT = ["$schema", "$id", "$defs", "definitions"];
/** OpenAI refuses these at the top of a schema. */
const NOT_AT_TOP = ["anyOf", "oneOf", "allOf", "not", "enum", "const"];

/** A block of a reply, with what its library needs to send it back: an id, a signature or encrypted reasoning. */
export type ReplyBlock = Block & { providerMetadata?: SharedV3ProviderMetadata };

type ImageBlock = Extract<Block, { type: "image" }>;
type UserPart = LanguageModelV3TextPart | LanguageModelV3FilePart;
export type AssistantPart = Extract<LanguageModelV3Message, { role: "assistant" }>["content"][number];

interface Style {
  imagesInResults: boolean;
  withProviderData: boolean;
}

export function promptOf({ prompt, messages }: ModelRequest, style: Style): LanguageModelV3Prompt {
  const result: LanguageModelV3Prompt = prompt.system ? [{ role: "system", content: prompt.system }] : [];
  if (typeof messages === "string")
    return [...result, { role: "user", content: [{ type: "text", text: messages }] }];
  const toolNames = new Map<string, string>();
  for (const { role, content } of messages) {
    for (const block of content) if (block.type === "tool_use") toolNames.set(block.id, block.name);
    const converted: LanguageModelV3Message[] =
      role === "user"
        ? userMessages(content, toolNames, style)
        : [{ role, content: content.flatMap((block) => assistantParts(block, style)) }];
    result.push(...converted.filter((message) => message.content.length > 0));
  }
  return result;
}

/** The results come first, as every API wants them straight after their calls. */
function userMessages(
  blocks: Block[],
  toolNames: Map<string, string>,
  style: Style,
): LanguageModelV3Message[] {
  const results: LanguageModelV3ToolResultPart[] = [];
  const rest: UserPart[] = [];
  for (const block of blocks) {
    if (block.type === "text" && block.text.trim()) rest.push({ type: "text", text: block.text });
    if (block.type === "image") rest.push(fileOf(block));
    if (block.type !== "tool_result") continue;
    const { tool_use_id: toolCallId, content } = block;
    const toolName = toolNames.get(toolCallId) ?? "unknown";
    const text = textOf([block]) || "(no output)";
    const images = typeof content === "string" ? [] : content.filter((item) => item.type === "image");
    const output: LanguageModelV3ToolResultPart["output"] =
      images.length > 0 && style.imagesInResults
        ? {
            type: "content",
            value: [
              { type: "text", text },
              ...images.map(({ source }) => ({
                type: "image-data" as const,
                data: source.data,
                mediaType: source.media_type,
              })),
            ],
          }
        : { type: "text", value: text };
    results.push({ type: "tool-result", toolCallId, toolName, output });
    if (images.length > 0 && !style.imagesInResults)
      rest.push(
        { type: "text", text: `The image from the result of call ${toolCallId}:` },
        ...images.map(fileOf),
      );
  }
  return [
    { role: "tool", content: results },
    { role: "user", content: rest },
  ];
}

function fileOf({ source }: ImageBlock): LanguageModelV3FilePart {
  return { type: "file", data: source.data, mediaType: source.media_type };
}

function assistantParts(block: ReplyBlock, { withProviderData }: Style): AssistantPart[] {
  const providerOptions = withProviderData ? block.providerMetadata : undefined;
  switch (block.type) {
    case "text":
      return block.text.trim() ? [{ type: "text", text: block.text, providerOptions }] : [];
    case "tool_use":
      return [
        {
          type: "tool-call",
          toolCallId: block.id,
          toolName: block.name,
          input: block.input,
          providerOptions,
        },
      ];
    case "thinking":
      return withProviderData ? [{ type: "reasoning", text: block.thinking, providerOptions }] : [];
    case "redacted_thinking":
      return providerOptions ? [{ type: "reasoning", text: "", providerOptions }] : [];
    default:
      return [];
  }
}

/** Tools that another service runs itself are left out. */
export function toolsOf({ tools = [] }: Prompt): LanguageModelV3FunctionTool[] {
  return tools
    .filter((tool): tool is ToolDefinition => "input_schema" in tool)
    .map(({ name, description, input_schema: schema }) => ({
      type: "function",
      name,
      description,
      inputSchema: portableSchema(schema),
    }));
}

/**
 * A tool's schema in the part of JSON Schema that every API takes. An MCP server can send any other, and one schema
 * that is refused fails the whole request. This only ever widens a schema, and the tool still checks its input.
 */
function portableSchema(root: object): JSONSchema7 {
  let inlined = 0;

  function convert(schema: unknown, open: string[]): unknown {
    if (Array.isArray(schema)) return schema.map((item) => convert(item, open));
    if (!isRecord(schema)) return schema;
    const { $ref: reference, ...own } = schema;
    if (typeof reference === "string") {
      // Ollama ignores references, and Gemini refuses some. One that recurs or leads nowhere allows anything.
      const mayInline = !open.includes(reference) && inlined++ < MAX_INLINED_REFERENCES;
      return convert({ ...(mayInline && resolve(root, reference)), ...own }, [...open, reference]);
    }
    const entries = Object.entries(schema).flatMap(([keyword, value]): [string, unknown][] => {
      if (LEFT_OUT.includes(keyword)) return [];
      if (NESTING.includes(keyword)) return [[keyword, convert(value, open)]];
      if (!NAMING.includes(keyword) || !isRecord(value)) return [[keyword, value]];
      const named = Object.entries(value).map(([name, item]) => [
        name,
        item === true ? {} : convert(item, open),
      ]);
      return [[keyword, Object.fromEntries(named)]];
    });
    const result = Object.fromEntries(entries);
    // OpenAI refuses an array without `items`, and a tuple in the older form.
    if (Array.isArray(result.items)) result.items = result.items.length > 0 ? { anyOf: result.items } : {};
    if ([result.type].flat().includes("array") && !isRecord(result.items)) result.items = {};
    return result;
  }

  const top = Object.entries(convert(root, ["#"]) as object).filter(
    ([keyword]) => !NOT_AT_TOP.includes(keyword),
  );
  return { type: "object", properties: {}, ...Object.fromEntries(top) };
}

/** Follows a JSON pointer within the schema. */
function resolve(root: object, reference: string): Record<string, unknown> {
  if (!reference.startsWith("#/")) return {};
  const target = reference
    .slice(2)
    .split("/")
    .map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"))
    .reduce<unknown>((node, step) => new Map(Object.entries(node ?? {})).get(step), root);
  return isRecord(target) ? target : {};
}
