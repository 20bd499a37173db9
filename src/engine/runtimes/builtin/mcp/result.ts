import type { CallToolResult, ContentBlock } from "@modelcontextprotocol/sdk/types.js";
import { MAX_IMAGE_BYTES } from "../../../../protocol/attachments.ts";
import type { Control } from "../../../../sandbox/sandbox.ts";
import { inspectImage, isImage, withoutBrokenExtras } from "../../../services/model/images.ts";
import { MAX_RESULT_LENGTH } from "../tools/files.ts";
import { keep } from "../tools/long-output.ts";
import { ToolError, type ToolOutput } from "../tools/tool.ts";

/** A server's answer as the model gets it: its text, and its first image. */
export async function outputOf(
  { content, structuredContent, isError }: CallToolResult,
  control: Control,
  mask: (text: string) => string,
): Promise<ToolOutput> {
  const [shown] = isError ? [] : content.flatMap((block) => imageIn(block) ?? []);
  const parts = content.map((block) => (block === shown?.block ? "[The image follows.]" : describe(block)));
  if (structuredContent && !content.some(({ type }) => type === "text"))
    parts.push(JSON.stringify(structuredContent));
  // Before the cut, which could split a secret.
  const whole = mask(parts.join("\n"));
  const text =
    whole.length <= MAX_RESULT_LENGTH
      ? whole
      : `${whole.slice(0, MAX_RESULT_LENGTH)}…\n${await keep(control, whole)}`;
  if (isError) throw new ToolError(text);
  return shown ? { text, image: shown.image } : text;
}

/** One that the model service refused would spoil every later request. */
function imageIn(
  block: ContentBlock,
): { block: ContentBlock; image: { mediaType: string; base64: string } } | undefined {
  const bytes = withoutBrokenExtras(Buffer.from(block.type === "image" ? block.data : "", "base64"));
  if (!isImage(bytes) || bytes.length > MAX_IMAGE_BYTES) return undefined;
  const image = inspectImage(bytes);
  return "problem" in image
    ? undefined
    : { block, image: { mediaType: image.mediaType, base64: bytes.toString("base64") } };
}

function describe(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return `[${block.name}: ${block.uri}]`;
  if (block.type !== "resource") return `[Content of type ${block.mimeType}, which cannot be shown.]`;
  const { resource } = block;
  return "text" in resource ? `[${resource.uri}]\n${resource.text}` : `[${resource.uri}, which is binary.]`;
}
