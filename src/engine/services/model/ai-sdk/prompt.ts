// pitwall's messages and tools in the AI SDK's form. A message's form depends only on itself and those before it.
import type {
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  LanguageModelV3TextPart,
  LanguageModelV3ToolResultPart,
  SharedV3ProviderMetadata,
} from "@ai-sdk/provider";
import { type Block, textOf } from "../messages.ts";
import type { ModelRequest } from "../provider.ts";
import { wireName } from "./tools.ts";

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
    for (const block of content) if (block.type === "tool_use") toolNames.set(block.id, wireName(block.name));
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
          toolName: wireName(block.name),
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
