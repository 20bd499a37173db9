import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import type { Blobs } from "../journal/blobs.ts";

// Each piece of a transcript is one blob: a list of content blocks, stored as it is sent.

export type Block = Anthropic.ContentBlockParam;

const Blocks = z.array(
  z.custom<Block>((block) => typeof block === "object" && block !== null && "type" in block),
);

export function blocksIn(blobs: Blobs, id: string): Block[] {
  return Blocks.parse(blobs.get(id));
}

/** Only the person's own words may hold a tag, so that no file or output can pass for them. */
export function tagged(
  tag: "project" | "goal" | "instruction" | "pitwall" | "earlier",
  text: string,
): Block[] {
  const isPersons = tag === "goal" || tag === "instruction";
  const inner = isPersons
    ? text
    : text.replace(/<(?=\/?(project|goal|instruction|pitwall|earlier)>)/gi, "&lt;");
  return [{ type: "text", text: `<${tag}>\n${inner}\n</${tag}>` }];
}

export function toolResult(
  call: string,
  text: string,
  failed: boolean,
  image?: { mediaType: string; base64: string },
): Block[] {
  const words = text.trim() ? text : "(no output)";
  const content = image ? [{ type: "text" as const, text: words }, imageBlock(image)] : words;
  return [{ type: "tool_result", tool_use_id: call, content, ...(failed && { is_error: true }) }];
}

export function imageBlock(image: { mediaType: string; base64: string }): Anthropic.ImageBlockParam {
  const source = { type: "base64", media_type: image.mediaType, data: image.base64 };
  return { type: "image", source: source as Anthropic.Base64ImageSource };
}

export function textOf(blocks: Block[]): string {
  const texts = blocks.map((block) => {
    if (block.type !== "tool_result") return block.type === "text" ? block.text : "";
    return typeof block.content === "string"
      ? block.content
      : textOf((block.content ?? []).filter((part) => part.type === "text"));
  });
  return texts.filter(Boolean).join("\n\n");
}

/** A body as a person would read it: command output as it is, and blocks without their tags. */
export function readable(blobs: Blobs, id: string): string {
  const body = blobs.get(id);
  if (typeof body === "string") return body;
  return textOf(Blocks.parse(body)).replace(/^<(instruction|pitwall)>\n([^]*)\n<\/\1>$/, "$2");
}
