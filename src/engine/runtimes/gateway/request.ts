// Turns what a program in the sandbox has sent into a request that may go to the model service.
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { headline } from "../../../protocol/text.ts";
import { isRecord, parseJson } from "../../base/json.ts";
import type { RuntimeContext } from "../runtime.ts";
import { type Api, type Body, isWebSearch } from "./apis.ts";

const MAX_DEPTH = 100;
const REMEMBERED_CHARACTERS = 8_000_000;
const BYTES_PER_TOKEN = 4;
const IMAGE_TOKENS = { likely: 1600, most: 6000 };

/** A tool's schema and a call's input are the agent's own data, and mean nothing to the service. */
const AGENT_DATA = new Set(["input_schema", "parameters", "schema", "input_examples", "arguments"]);
/** Items of the Responses API that a model wrote. */
const MODEL_ITEM = /^(reasoning|compaction.*|.*_call)$/;

const limit = z.int().nonnegative().nullish();
const Basics = z.looseObject({
  model: z.string().regex(/^[\x21-\x7e][\x20-\x7e]{0,199}$/),
  stream: z.boolean().nullish(),
  tools: z.array(z.looseObject({})).nullish(),
  max_tokens: limit,
  max_output_tokens: limit,
  max_completion_tokens: limit,
  n: z.literal(1).nullish(),
});

/** The gateway's own answer to a request that it does not send on. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export interface ModelRequest {
  model: string;
  json: string;
  isStream: boolean;
  hasTools: boolean;
  /** Null when the request sets no limit. */
  maxOutput: number | null;
  /** The size of its prompt in tokens: about, and at worst. */
  prompt: { likely: number; most: number };
}

interface Rules {
  api: Api;
  route: string;
  webSearch: boolean;
  mask: (text: string) => string;
}

/** The answer to an eval's case may be on the web. */
export function maySearch({ task, root }: RuntimeContext): boolean {
  return task.binding.model.webSearch === true && !root.eval;
}

/** Throws a Refusal. What is sent is written anew from what was judged, so the service cannot read it differently. */
export function readRequest(text: string, { api, route, webSearch, mask }: Rules): ModelRequest {
  const given = parseJson(text);
  if (!isRecord(given)) throw new Refusal(400, "The request is not a JSON object.");
  const { data: basics, error } = Basics.safeParse(given);
  if (!basics)
    throw new Refusal(
      400,
      `pitwall cannot meter a request with this \`${String(error.issues[0]?.path[0])}\`.`,
    );

  const field = api.refusedFields.find((name) => isSet(given[name]));
  if (field) throw outOfReach(`\`${field}\``);
  const tier = [given.speed, given.service_tier].find(
    (value) =>
      isSet(value) && !["auto", "default", "flex", "standard", "standard_only"].includes(value as string),
  );
  if (tier)
    throw new Refusal(
      400,
      `pitwall has no price for the tier ${shown(tier)}, so no budget would hold. Use the standard one.`,
    );

  const body = Object.fromEntries(Object.entries(given).filter(([name]) => api.fields.has(name)));
  const media = { images: 0, documents: 0, bytes: 0 };
  for (const part of partsOf(body)) {
    checkTools(part, api, webSearch);
    checkSources(part);
    const data = encodedDataIn(part);
    if (data === undefined) continue;
    media.bytes += data.length;
    const type = typeof part.media_type === "string" ? part.media_type : data.slice("data:".length);
    media[type.startsWith("image/") ? "images" : "documents"]++;
  }
  if (Array.isArray(body.input) && body.input.some(isStoredItem)) throw outOfReach("a stored item");

  const json = JSON.stringify(api.complete(masked(body, mask) as Body, route));
  const bytes = Math.max(0, Buffer.byteLength(json) - media.bytes);
  const limits = [body.max_tokens, body.max_output_tokens, body.max_completion_tokens].filter(
    (value) => typeof value === "number",
  );
  return {
    model: basics.model,
    json,
    isStream: basics.stream ?? false,
    hasTools: Boolean(basics.tools?.length) || json.includes('"additional_tools"'),
    maxOutput: limits.length > 0 ? Math.max(...limits) : null,
    prompt: {
      likely: Math.ceil(bytes / BYTES_PER_TOKEN) + (media.images + media.documents) * IMAGE_TOKENS.likely,
      // A document is compressed, and may hold any number of pages.
      most: media.documents > 0 ? Infinity : bytes + media.images * IMAGE_TOKENS.most,
    },
  };
}

/**
 * Masks each text as it did the first time. A secret that is learnt later would otherwise change the start of a
 * conversation, which loses its cache and breaks its signatures. It also spares scanning all of it in every turn.
 */
export function stableMask(mask: (text: string) => string): (text: string) => string {
  const sent = new LRUCache<string, string>({
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (text) => text.length + 100,
    memoMethod: mask,
  });
  return (text) => sent.memo(text);
}

/** Every object in a request that the service may act on. */
function partsOf(value: unknown, found: Body[] = [], depth = 0): Body[] {
  if (typeof value !== "object" || value === null) return found;
  if (depth > MAX_DEPTH) throw tooDeep();
  if (isRecord(value)) found.push(value);
  const isCall = isRecord(value) && typeof value.type === "string" && value.type.endsWith("tool_use");
  for (const [key, part] of Object.entries(value))
    if (depth === 0 || !(AGENT_DATA.has(key) || (isCall && key === "input"))) partsOf(part, found, depth + 1);
  return found;
}

/** Tools may be declared in the conversation too, and inside one another. */
function checkTools({ tools, definition }: Body, api: Api, webSearch: boolean): void {
  for (const tool of [tools, definition].flat().filter(isRecord)) {
    if (isWebSearch(tool) && !webSearch)
      throw new Refusal(
        400,
        "This task may not search the web: that takes model.webSearch in pitwall's config.",
      );
    const type = tool.type ?? "custom";
    if (!isWebSearch(tool) && !(typeof type === "string" && api.localTools.test(type)))
      throw outOfReach(`the tool ${shown(type)}`);
  }
}

function checkSources(part: Body): void {
  const { type, source, file_id: id } = part;
  const isInline = (address: unknown): boolean => typeof address === "string" && address.startsWith("data:");
  const isMedia = typeof type === "string" && /image|video|audio|file/.test(type);
  const addresses = [part.image_url, part.file_url, part.video_url, part.audio_url, isMedia && part.url]
    .filter(isSet)
    .map((address) => (isRecord(address) ? address.url : address));
  const isFetched =
    !addresses.every(isInline) ||
    (isRecord(source) && !["base64", "text", "content"].includes(source.type as string)) ||
    // OpenRouter takes an address in the place of a file's bytes.
    (typeof part.file_data === "string" && !isInline(part.file_data) && part.file_data.includes(":"));
  if (isFetched || isSet(id)) throw outOfReach("a file that is given by its address or id");
  if (type === "item_reference") throw outOfReach("a stored item");
}

/** An item that has an id and none of its content is looked up among the account's stored responses. */
function isStoredItem(item: unknown): boolean {
  if (!isRecord(item) || !isSet(item.id)) return false;
  if (item.type === "reasoning") return !isSet(item.encrypted_content) && !isSet(item.content);
  return !isSet(item.type) && !isSet(item.role);
}

function encodedDataIn(part: Body): string | undefined {
  if (part.type === "base64") return typeof part.data === "string" ? part.data : undefined;
  return [part.image_url, part.url, part.file_data].find(
    (value): value is string => typeof value === "string" && value.startsWith("data:"),
  );
}

/** What the model wrote goes back unchanged: it has seen that, and its reasoning is signed over it. */
function masked(value: unknown, mask: Rules["mask"], depth = 0): unknown {
  if (typeof value === "string") return mask(value);
  if (typeof value !== "object" || value === null) return value;
  if (depth > MAX_DEPTH) throw tooDeep();
  if (!isRecord(value)) return (value as unknown[]).map((part) => masked(part, mask, depth + 1));
  const isModels =
    value.role === "assistant" || (typeof value.type === "string" && MODEL_ITEM.test(value.type));
  if ((depth === 2 && isModels) || encodedDataIn(value) !== undefined) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, part]) => [
      key,
      depth === 0 && key === "model" ? part : masked(part, mask, depth + 1),
    ]),
  );
}

function isSet(value: unknown): boolean {
  return Array.isArray(value) ? value.length > 0 : Boolean(value);
}

function shown(value: unknown): string {
  return headline(JSON.stringify(value), 60);
}

function outOfReach(what: string): Refusal {
  return new Refusal(
    400,
    `pitwall does not send on a request with ${what}: the model service would reach, for the sandbox, what the sandbox may not. Send the request without it.`,
  );
}

function tooDeep(): Refusal {
  return new Refusal(400, `The request is nested more than ${MAX_DEPTH} levels deep.`);
}
