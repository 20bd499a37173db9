// Loads an embedding model: a static one from a folder or the hub, or a remote endpoint.
import { createHash, randomUUID } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readFile, rename, rm } from "node:fs/promises";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { removeOldFiles } from "../../base/folders.ts";
import type { ModelChoice } from "./client.ts";

const DOWNLOAD_MS = 20 * 60_000;
const REQUEST_MS = 60_000;
/** What fits the context of small models. */
const MAX_TEXT_LENGTH = 2000;
const TEXTS_PER_REQUEST = 64;

const Embeddings = z.object({
  data: z.array(z.object({ index: z.int(), embedding: z.array(z.number()).min(1) })),
});

const MODEL_FILES = ["tokenizer.json", "model.safetensors"] as const;
/** Model2Vec's, a static Sentence Transformer's, or the token table at the bottom of a BERT encoder. */
const TABLE = /^embeddings$|^embedding\.weight$|word_embeddings\.weight$/;
const MAX_CACHED_WORDS = 200_000;

const Entry = z.object({
  dtype: z.string(),
  shape: z.array(z.int()),
  data_offsets: z.tuple([z.int(), z.int()]),
});

const READERS: Record<string, [size: number, read: (bytes: Buffer, at: number) => number] | undefined> = {
  F64: [8, (bytes, at) => bytes.readDoubleLE(at)],
  F32: [4, (bytes, at) => bytes.readFloatLE(at)],
  F16: [2, (bytes, at) => fromHalf(bytes.readUInt16LE(at))],
  I64: [8, (bytes, at) => Number(bytes.readBigInt64LE(at))],
  I32: [4, (bytes, at) => bytes.readInt32LE(at)],
  I8: [1, (bytes, at) => bytes.readInt8(at)],
};

export interface Embedder {
  /** Differs whenever the vectors would. */
  id: string;
  /** One vector of any length for each text. */
  embed: (texts: string[]) => Promise<Float32Array[]>;
}

type From<Source> = Extract<ModelChoice, { from: Source }>;

/** The package's own types do not resolve under Node's rules for modules. */
type TokenizerClass = new (
  vocabulary: unknown,
  config: object,
) => {
  token_to_id: (token: string) => number | undefined;
  encode: (text: string, options: { add_special_tokens: boolean }) => { ids: number[] };
};

export async function loadModel(choice: ModelChoice): Promise<Embedder> {
  if (choice.from === "folder") return loadStaticModel(choice.name);
  // Loaded late, as is the tokenizer: an index that only serves first prompts needs neither.
  const [{ routeFrom }, { fetchVia }] = await Promise.all([
    import("../network/dial.ts"),
    import("../network/http.ts"),
  ]);
  const send = fetchVia(routeFrom(choice.route));
  if (choice.from === "endpoint")
    return { id: `${choice.url} ${choice.name}`, embed: (texts) => post(send, choice, texts) };
  if (needsDownload(choice)) for (const name of MODEL_FILES) await download(send, choice, name);
  return loadStaticModel(choice.cache).catch(async (error: unknown) => {
    // So that a damaged download is fetched again.
    await rm(choice.cache, { recursive: true, force: true });
    throw error;
  });
}

/** Scaled to length 1. A vector of zeros stays as it is. */
export function normalised(vector: Float32Array): Float32Array {
  const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0)) || 1;
  return vector.map((value) => value / length);
}

export function needsDownload(choice: ModelChoice): boolean {
  return choice.from === "hub" && !MODEL_FILES.every((name) => existsSync(path.join(choice.cache, name)));
}

/** A static model: it sums a stored vector for each token, so there is no neural network to run. */
export async function loadStaticModel(folder: string): Promise<Embedder> {
  const [vocabulary, file] = await Promise.all([
    readFile(path.join(folder, MODEL_FILES[0]), "utf8"),
    readFile(path.join(folder, MODEL_FILES[1])),
  ]);
  const { values: table, shape: [, width] = [] } = tensorIn(file, TABLE) ?? {};
  if (!table || !width) throw new Error("model.safetensors has no table of token vectors");
  const weights = tensorIn(file, /^weights$/)?.values;
  const rows = tensorIn(file, /^mapping$/)?.values;
  const { Tokenizer } = (await import("@huggingface/tokenizers")) as { Tokenizer: TokenizerClass };
  const tokensOf = wordTokenizer(new Tokenizer(JSON.parse(vocabulary), {}));

  const embed = (text: string): Float32Array => {
    const counts = new Map<number, number>();
    for (const word of text.match(/[\p{L}\p{N}]+/gu) ?? [])
      for (const token of tokensOf(word)) counts.set(token, (counts.get(token) ?? 0) + 1);
    const sum = new Float32Array(width);
    for (const [token, count] of counts) {
      const [start, weight] = [(rows?.[token] ?? token) * width, count * (weights?.[token] ?? 1)];
      for (let at = 0; at < width; at++) sum[at] = (sum[at] ?? 0) + weight * (table[start + at] ?? 0);
    }
    return sum;
  };
  const id = createHash("sha1").update(vocabulary).update(file).digest("hex");
  return { id, embed: (texts) => Promise.resolve(texts.map(embed)) };
}

function bearer(token: string | undefined): Record<string, string> {
  return token ? { authorization: `Bearer ${token}` } : {};
}

async function download(
  send: typeof fetch,
  { name, hub, token, cache }: From<"hub">,
  file: string,
): Promise<void> {
  if (hub === null) throw new Error("it is not downloaded, and HF_HUB_OFFLINE is set");
  const response = await send(`${hub.replace(/\/$/, "")}/${name}/resolve/main/${file}`, {
    headers: bearer(token),
    signal: AbortSignal.timeout(DOWNLOAD_MS),
  });
  if (!response.ok || !response.body) {
    await response.body?.cancel();
    throw new Error(`the hub answered ${response.status} for ${file}`);
  }
  await mkdir(cache, { recursive: true });
  // Killed processes leave partial downloads. A recent one may belong to another repository's index.
  await removeOldFiles(cache, DOWNLOAD_MS, ".part");
  const draft = path.join(cache, `${randomUUID()}.part`);
  try {
    await pipeline(response.body, createWriteStream(draft));
    await rename(draft, path.join(cache, file));
  } finally {
    await rm(draft, { force: true });
  }
}

async function post(
  send: typeof fetch,
  { url, name, key }: From<"endpoint">,
  texts: string[],
): Promise<Float32Array[]> {
  const vectors: Float32Array[] = [];
  while (vectors.length < texts.length) {
    const batch = texts.slice(vectors.length, vectors.length + TEXTS_PER_REQUEST);
    const input = batch.map((text) => text.trim().slice(0, MAX_TEXT_LENGTH).toWellFormed() || "empty");
    const response = await send(url, {
      method: "POST",
      headers: { "content-type": "application/json", ...bearer(key) },
      body: JSON.stringify({ model: name, input }),
      signal: AbortSignal.timeout(REQUEST_MS),
    }).catch((error: unknown) =>
      Promise.reject(new Error(`the endpoint did not answer: ${messageOf(error)}`)),
    );
    if (!response.ok) throw new Error(`the endpoint answered ${response.status}`);
    const data = Embeddings.safeParse(await response.json().catch(() => null)).data?.data;
    if (data?.length !== input.length)
      throw new Error("the endpoint's answer is not one embedding for each input");
    for (const { embedding } of data.sort((a, b) => a.index - b.index))
      vectors.push(Float32Array.from(embedding));
  }
  return vectors;
}

/** Code repeats its words, so each is tokenised once. A name in camel case is read as its parts. */
function wordTokenizer(tokenizer: InstanceType<TokenizerClass>): (word: string) => number[] {
  const unknown = ["[UNK]", "<unk>"].map((token) => tokenizer.token_to_id(token));
  const cache = new Map<string, number[]>();
  return (word) => {
    let tokens = cache.get(word);
    if (!tokens) {
      if (cache.size >= MAX_CACHED_WORDS) cache.clear();
      const parts = word.slice(0, 100).replace(/(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll})/gu, " ");
      tokens = tokenizer
        .encode(parts, { add_special_tokens: false })
        .ids.filter((id) => !unknown.includes(id));
      cache.set(Buffer.from(word).toString(), tokens);
    }
    return tokens;
  };
}

function fromHalf(bits: number): number {
  const [exponent, fraction] = [(bits >> 10) & 31, bits & 1023];
  const size = exponent === 0 ? fraction / 2 ** 24 : ((1024 + fraction) * (1 << exponent)) / 2 ** 25;
  return bits >> 15 ? -size : size;
}

/** The first tensor of a safetensors file whose name matches. The file is a length, a JSON header and the data. */
function tensorIn(file: Buffer, name: RegExp): { shape: number[]; values: Float32Array } | undefined {
  const start = 8 + Number(file.readBigUInt64LE(0));
  const header = z.record(z.string(), z.unknown()).parse(JSON.parse(file.toString("utf8", 8, start)));
  const key = Object.keys(header).find((one) => name.test(one));
  if (key === undefined) return undefined;
  const { dtype, shape, data_offsets: offsets } = Entry.parse(header[key]);
  const [from, to] = offsets;
  const [size, read] = READERS[dtype] ?? [];
  if (!size || !read) throw new Error(`its ${key} is stored as ${dtype}`);
  if (start + to > file.length) throw new Error("model.safetensors is cut short");
  const values = new Float32Array((to - from) / size);
  for (let at = 0; at < values.length; at++) values[at] = read(file, start + from + at * size);
  return { shape, values };
}
