// An MCP server's answer as the model gets it.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { Control } from "../../../sandbox/sandbox.ts";
import { bytesOf, cutToFit } from "../../base/fit.ts";
import { isRecord, parseJson } from "../../base/json.ts";
import { fitImage, isImage } from "../../services/model/fit-image.ts";
import { BYTES_PER_TOKEN, type EncodedImage, IMAGE_TOKENS } from "../../services/model/messages.ts";
import type { Secrets } from "../../services/secrets/secrets.ts";
import { saveOutput } from "./tools/shell-output.ts";
import { type ToolContext, ToolError, type ToolOutput } from "./tools/tool.ts";

const IMAGE_ROOM = IMAGE_TOKENS * BYTES_PER_TOKEN;
/** In the sandbox, and so also from one result. */
const FILES_KEPT = 40;
/** Any more stay JSON, since reading millions one by one would hold up every task. */
const MAX_BLOCKS = 5000;

const SAVE_FILE = `
  set -e
  folder=$HOME/.pitwall/media
  mkdir -p "$folder"
  ls -t "$folder" | tail -n "+$2" | while read -r old; do rm -f "$folder/$old"; done
  cat > "$folder/$1"
  printf %s "$folder/$1"`;

const optional = z.string().catch("");
const Block = z.union([
  z.object({ type: z.literal("text").default("text"), text: z.string() }),
  z.object({ type: z.enum(["image", "audio"]), data: z.string(), mimeType: optional }),
  z.object({
    type: z.literal("resource_link"),
    uri: z.string(),
    name: optional,
    description: optional,
    mimeType: optional,
  }),
  z.object({
    type: z.literal("resource"),
    resource: z.union([
      z.object({ uri: optional, text: z.string() }),
      z.object({ uri: optional, blob: z.string(), mimeType: optional }),
    ]),
  }),
]);

/** Throws a ToolError for a result that the server marks as an error. */
export async function outputOf(
  { content, structuredContent, isError }: Record<string, unknown>,
  { sandbox: { control }, room }: ToolContext,
  secrets: Secrets,
): Promise<ToolOutput> {
  const blocks = [content ?? []].flat();
  // One image has room of its own. An error shows none.
  const media = new Media(control, secrets, isError ? 0 : Math.max(1, Math.floor(room / IMAGE_ROOM)));
  const parts: string[] = [];
  for (const block of blocks.slice(0, MAX_BLOCKS)) parts.push(await describe(block, media));
  if (blocks.length > MAX_BLOCKS) parts.push(JSON.stringify(blocks.slice(MAX_BLOCKS)));
  const data = structuredContent ?? undefined;
  if (data !== undefined && !isRepeated(data, parts, blocks)) parts.push(JSON.stringify(data));

  // Before the cut, which could split a secret.
  const whole = secrets.mask(parts.join("\n"));
  const left = room - Math.max(0, media.images.length - 1) * IMAGE_ROOM;
  const text =
    bytesOf(whole) <= left ? whole : `${cutToFit(whole, left)}\n${await saveOutput(control, whole)}`;
  if (isError) throw new ToolError(text.trim() ? text : "The tool failed, and gave no reason.");
  return media.images.length > 0 ? { text, image: media.images } : text;
}

async function describe(sent: unknown, media: Media): Promise<string> {
  const { data: block } = Block.safeParse(sent);
  if (!block) return typeof sent === "string" ? sent : JSON.stringify(sent);
  switch (block.type) {
    case "text":
      return block.text;
    case "image":
    case "audio":
      return media.add(`The ${block.type}`, block.data, block.mimeType);
    case "resource_link": {
      const about = [block.name, block.mimeType, block.description].filter(Boolean).join(", ");
      return `[Link to ${block.uri}${about && `: ${about}`}]`;
    }
    case "resource": {
      const { resource } = block;
      return "text" in resource
        ? `[${resource.uri}]\n${resource.text}`
        : media.add(resource.uri, resource.blob, resource.mimeType);
    }
  }
}

/** Most servers send the same data as content too, and some wrap it in an object with one key. */
function isRepeated(data: unknown, parts: string[], blocks: unknown[]): boolean {
  const values = isRecord(data) ? Object.values(data) : [];
  const parsed = parts.map((part) => parseJson(part) ?? part);
  return [data, ...(values.length === 1 ? values : [])].some((value) =>
    [...parts, ...parsed, parts, parsed, blocks].some((shown) => isDeepStrictEqual(shown, value)),
  );
}

/** One result's binary content. What the model cannot be shown goes into a file in the sandbox. */
class Media {
  readonly images: EncodedImage[] = [];
  #files = 0;

  constructor(
    private readonly control: Control,
    private readonly secrets: Secrets,
    private readonly maxImages: number,
  ) {}

  /** Returns what stands in its place in the text. */
  async add(title: string, base64: string, mimeType: string): Promise<string> {
    const bytes = Buffer.from(base64.replace(/^data:[^,]*,/, ""), "base64");
    if (/^text\/|[/+](json|xml|yaml)\b/.test(mimeType) && isUtf8(bytes))
      return `[${title}]\n${bytes.toString()}`;
    let why = "is not shown.";
    if (isImage(bytes) && this.images.length < this.maxImages) {
      const fitted = await fitImage(bytes);
      if ("image" in fitted)
        return `[${title} follows as image ${this.images.push(fitted.image)}: ${fitted.size}]`;
      why = fitted.problem;
    }
    return `[${title} (${mimeType || "unknown type"}, ${bytes.length} bytes) ${why} ${await this.#save(bytes, mimeType)}]`;
  }

  async #save(input: Buffer, mimeType: string): Promise<string> {
    if (this.secrets.foundIn(input.toString("latin1")).length > 0)
      return "It holds a secret, and was not saved.";
    if (++this.#files > FILES_KEPT) return `Only ${FILES_KEPT} files of a result are saved.`;
    const extension = /^\w+\/(?:x-)?([a-z\d]{1,5})$/i.exec(mimeType)?.[1] ?? "bin";
    const name = `${createHash("sha256").update(input).digest("hex").slice(0, 12)}.${extension}`;
    const saved = await this.control
      .run(SAVE_FILE, { args: [name, String(FILES_KEPT)], input })
      .catch(() => null);
    return saved?.exitCode === 0 ? `It is in ${saved.stdout.toString()}` : "It could not be saved.";
  }
}
