import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import type { JournalEvent, LogEntry } from "../../../protocol/events.ts";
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
  return [{ type: "text", text: `<${tag}>\n${isPersons ? text : withoutTags(text)}\n</${tag}>` }];
}

export function withoutTags(text: string): string {
  return text.replace(/<(?=\/?(project|goal|instruction|pitwall|earlier)>)/gi, "&lt;");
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
  // The service splits a paragraph around each passage that cites a source.
  const runsOn = (index: number): boolean =>
    [blocks[index - 1], blocks[index]].every((block) => block?.type === "text") &&
    [blocks[index - 1], blocks[index]].some((block) => sourcesOf(block).length > 0);
  return blocks.reduce((all, block, index) => {
    const words = wordsOf(block);
    return all && words && !runsOn(index) ? `${all}\n\n${words}` : all + words;
  }, "");
}

function wordsOf(block: Block): string {
  if (block.type === "text") {
    const sources = sourcesOf(block);
    return sources.length > 0
      ? block.text.replace(/(?<!\s)(?=\s*$)/, () => ` (${sources.join(", ")})`)
      : block.text;
  }
  if (block.type !== "tool_result") return "";
  return typeof block.content === "string"
    ? block.content
    : textOf((block.content ?? []).filter((part) => part.type === "text"));
}

function sourcesOf(block: Block | undefined): string[] {
  const citations = block?.type === "text" ? (block.citations ?? []) : [];
  return [...new Set(citations.flatMap((citation) => ("url" in citation ? citation.url : [])))];
}

/** A body as a person would read it: command output as it is, and blocks without their tags. */
export function readable(blobs: Blobs, id: string): string {
  const body = blobs.get(id);
  if (typeof body === "string") return body;
  return textOf(Blocks.parse(body)).replace(/^<(instruction|pitwall)>\n([^]*)\n<\/\1>$/, "$2");
}

export function logEntryOf(blobs: Blobs, event: JournalEvent): LogEntry {
  return { ...event, ...("body" in event && { content: readable(blobs, event.body) }) };
}

export interface Message {
  role: "user" | "assistant";
  content: Block[];
}
