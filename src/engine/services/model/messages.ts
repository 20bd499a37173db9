// A conversation with a model. Each piece of a transcript is one blob: a list of blocks, stored as it is sent.
import { z } from "zod";
import type { JournalEvent, LogEntry, ReplyDetails } from "../../../protocol/events.ts";
import { shorten } from "../../../protocol/text.ts";
import type { Blobs } from "../journal/blobs.ts";

/** Low on purpose: code and logs take more tokens than prose, and an estimate must not fall short. */
export const BYTES_PER_TOKEN = 2.5;
/** The most that the service counts for one, after scaling it down. */
export const IMAGE_TOKENS = 4800;
const BLOCK_OVERHEAD = 8;
const MAX_DETAIL_LENGTH = 20_000;

export interface EncodedImage {
  mediaType: string;
  base64: string;
}

interface TextBlock {
  type: "text";
  text: string;
  citations?: { url?: string }[] | null;
}

interface ImageBlock {
  type: "image";
  source: { type: "base64"; media_type: string; data: string };
}

export interface ToolCallBlock {
  type: "tool_use";
  id: string;
  name: string;
  input: unknown;
}

/**
 * These are the fields that pitwall reads. A provider may keep more in a block of its reply, such as a signature or
 * a search's results. So pass a block on as it is, and never build it again from its fields.
 */
export type Block =
  | TextBlock
  | ImageBlock
  | ToolCallBlock
  | {
      type: "tool_result";
      tool_use_id: string;
      content: string | (TextBlock | ImageBlock)[];
      is_error?: boolean;
    }
  | { type: "thinking"; thinking: string }
  | { type: "redacted_thinking" }
  // A web search that the service runs inside a reply, and its result.
  | { type: "server_tool_use"; id: string; input: unknown }
  | { type: "web_search_tool_result"; tool_use_id: string };

export interface Message {
  role: "user" | "assistant";
  content: Block[];
}

const Blocks = z.array(
  z.custom<Block>((block) => typeof block === "object" && block !== null && "type" in block),
);

const Search = z.object({ query: z.string() }).catch({ query: "" });

const Change = z.union([
  z.object({ path: z.string(), old_text: z.string(), new_text: z.string() }),
  z.object({ path: z.string(), content: z.string() }),
]);

/** A hosted agent's call may make several. */
const Changes = z.union([
  Change.transform((change) => [change]),
  z.object({ changes: z.array(Change) }).transform(({ changes }) => changes),
]);

/** Each is made once, since a provider may keep a message's bytes by its identity. */
const imageless = new WeakMap<Message, Message>();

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
  shown: EncodedImage | EncodedImage[] = [],
): Block[] {
  const words = text.trim() ? text : "(no output)";
  const images = [shown].flat().map(imageBlock);
  const content = images.length > 0 ? [{ type: "text" as const, text: words }, ...images] : words;
  return [{ type: "tool_result", tool_use_id: call, content, ...(failed && { is_error: true }) }];
}

export function imageBlock(image: EncodedImage): ImageBlock {
  return { type: "image", source: { type: "base64", media_type: image.mediaType, data: image.base64 } };
}

/** Those in tools' results too. */
export function imagesAmong(blocks: readonly Block[]): ImageBlock[] {
  return blocks
    .flatMap((block): Block[] =>
      block.type === "tool_result" && Array.isArray(block.content) ? block.content : [block],
    )
    .filter((block) => block.type === "image");
}

/** For a model that takes no images: each becomes words that say so. */
export function withoutImages(message: Message): Message {
  const made = imageless.get(message) ?? imagesInWords(message);
  imageless.set(message, made);
  return made;
}

function imagesInWords({ role, content }: Message): Message {
  const text =
    "[An image is left out here: your model cannot see images. Use text instead, and say what you could not see.]";
  const inWords = <Other extends Block>(block: Other): Other | TextBlock =>
    block.type === "image" ? { type: "text", text } : block;
  return {
    role,
    content: content.map((block) =>
      block.type === "tool_result" && Array.isArray(block.content)
        ? { ...block, content: block.content.map(inWords) }
        : inWords(block),
    ),
  };
}

export function textOf(blocks: Block[]): string {
  // The service splits a paragraph around each passage that cites a source.
  const continuesParagraph = (index: number): boolean =>
    [blocks[index - 1], blocks[index]].every((block) => block?.type === "text") &&
    [blocks[index - 1], blocks[index]].some((block) => sourcesOf(block).length > 0);
  return blocks.reduce((all, block, index) => {
    const words = wordsOf(block);
    return all && words && !continuesParagraph(index) ? `${all}\n\n${words}` : all + words;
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
  return typeof block.content === "string" ? block.content : textOf(block.content);
}

function sourcesOf(block: Block | undefined): string[] {
  const citations = block?.type === "text" ? (block.citations ?? []) : [];
  return [...new Set(citations.flatMap((citation) => citation.url ?? []))];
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

/** What a stored reply holds besides its words. */
export function replyDetails(blobs: Blobs, body: string): ReplyDetails {
  const blocks = blocksIn(blobs, body);
  const edits = blocks.flatMap((block) => {
    if (block.type !== "tool_use" || !["edit", "write"].includes(block.name)) return [];
    return (Changes.safeParse(block.input).data ?? []).map((change) => {
      const [before, after] = "content" in change ? ["", change.content] : [change.old_text, change.new_text];
      return {
        call: block.id,
        path: change.path,
        before: shorten(before, MAX_DETAIL_LENGTH),
        after: shorten(after, MAX_DETAIL_LENGTH),
      };
    });
  });
  const thinking = blocks.flatMap((block) => (block.type === "thinking" ? block.thinking : []));
  return { thinking: shorten(thinking.join("\n\n"), MAX_DETAIL_LENGTH), edits };
}

export function tokensInText(text: string): number {
  return Math.ceil(Buffer.byteLength(text) / BYTES_PER_TOKEN);
}

export function tokensIn(blocks: readonly Block[]): number {
  return blocks.reduce((sum, block) => sum + BLOCK_OVERHEAD + tokensInBlock(block), 0);
}

function tokensInBlock(block: Block): number {
  switch (block.type) {
    case "image":
      return IMAGE_TOKENS;
    case "text":
      return tokensInText(JSON.stringify(block.text));
    case "tool_result":
      return Array.isArray(block.content)
        ? tokensIn(block.content)
        : tokensInText(JSON.stringify(block.content));
    default:
      return tokensInText(JSON.stringify(block));
  }
}

export function queriesIn(blocks: readonly Block[]): string[] {
  return blocks.flatMap((block) => (block.type === "server_tool_use" ? Search.parse(block.input).query : []));
}

export function hasSearch(blocks: readonly Block[]): boolean {
  return blocks.some(({ type }) => type === "server_tool_use" || type === "web_search_tool_result");
}

/**
 * A reply that was paused, or that also calls tools, may leave a search for the next request to run.
 * Until then the service refuses anything but tool results.
 */
export function hasOpenSearch(messages: readonly Message[]): boolean {
  const blocks = messages.findLast(({ role }) => role === "assistant")?.content ?? [];
  const answered = blocks.flatMap((block) =>
    block.type === "web_search_tool_result" ? block.tool_use_id : [],
  );
  return blocks.some((block) => block.type === "server_tool_use" && !answered.includes(block.id));
}

/** The longest start of a conversation that leaves no search open. */
export function beforeOpenSearches(messages: readonly Message[]): readonly Message[] {
  if (!hasOpenSearch(messages)) return messages;
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  return beforeOpenSearches(messages.slice(0, lastReply));
}
