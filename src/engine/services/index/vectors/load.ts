import { randomUUID } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import path from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import type { ModelChoice } from "./choice.ts";
import { causeOf, type Embedder } from "./embedder.ts";
import { loadStaticModel, MODEL_FILES } from "./static-model.ts";

const DOWNLOAD_MS = 20 * 60_000;
const REQUEST_MS = 60_000;
/** What fits the context of small models. */
const MAX_TEXT_LENGTH = 2000;
const TEXTS_PER_REQUEST = 64;

const Embeddings = z.object({
  data: z.array(z.object({ index: z.int(), embedding: z.array(z.number()).min(1) })),
});

type From<Source> = Extract<ModelChoice, { from: Source }>;

export function needsDownload(choice: ModelChoice): boolean {
  return choice.from === "hub" && !MODEL_FILES.every((name) => existsSync(path.join(choice.cache, name)));
}

export async function loadModel(choice: ModelChoice): Promise<Embedder> {
  if (choice.from === "endpoint")
    return { id: `${choice.url} ${choice.name}`, embed: (texts) => post(choice, texts) };
  if (choice.from === "folder") return loadStaticModel(choice.name);
  if (needsDownload(choice)) for (const name of MODEL_FILES) await download(choice, name);
  return loadStaticModel(choice.cache).catch(async (error: unknown) => {
    // So that a damaged download is fetched again.
    await rm(choice.cache, { recursive: true, force: true });
    throw error;
  });
}

function bearer(token: string | undefined): Record<string, string> {
  return token ? { authorization: `Bearer ${token}` } : {};
}

async function download({ name, hub, token, cache }: From<"hub">, file: string): Promise<void> {
  if (hub === null) throw new Error("it is not downloaded, and HF_HUB_OFFLINE is set");
  const response = await fetch(`${hub.replace(/\/$/, "")}/${name}/resolve/main/${file}`, {
    headers: bearer(token),
    signal: AbortSignal.timeout(DOWNLOAD_MS),
  });
  if (!response.ok || !response.body) throw new Error(`the hub answered ${response.status} for ${file}`);
  await mkdir(cache, { recursive: true });
  await removeOldDrafts(cache);
  const draft = path.join(cache, `${randomUUID()}.part`);
  try {
    await pipeline(response.body, createWriteStream(draft));
    await rename(draft, path.join(cache, file));
  } finally {
    await rm(draft, { force: true });
  }
}

/** A process that is stopped leaves its draft behind. A recent one may be another repository's, still growing. */
async function removeOldDrafts(cache: string): Promise<void> {
  for (const name of (await readdir(cache)).filter((one) => one.endsWith(".part"))) {
    const draft = path.join(cache, name);
    const stats = await stat(draft).catch(() => null);
    if (stats && Date.now() - stats.mtimeMs > DOWNLOAD_MS) await rm(draft, { force: true });
  }
}

async function post({ url, name, key }: From<"endpoint">, texts: string[]): Promise<Float32Array[]> {
  const vectors: Float32Array[] = [];
  while (vectors.length < texts.length) {
    const batch = texts.slice(vectors.length, vectors.length + TEXTS_PER_REQUEST);
    const input = batch.map((text) => text.trim().slice(0, MAX_TEXT_LENGTH).toWellFormed() || "empty");
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json", ...bearer(key) },
      body: JSON.stringify({ model: name, input }),
      signal: AbortSignal.timeout(REQUEST_MS),
    }).catch((error: unknown) => Promise.reject(new Error(`the endpoint did not answer: ${causeOf(error)}`)));
    if (!response.ok) throw new Error(`the endpoint answered ${response.status}`);
    const data = Embeddings.safeParse(await response.json().catch(() => null)).data?.data;
    if (data?.length !== input.length)
      throw new Error("the endpoint's answer is not one embedding for each input");
    for (const { embedding } of data.sort((a, b) => a.index - b.index))
      vectors.push(Float32Array.from(embedding));
  }
  return vectors;
}
