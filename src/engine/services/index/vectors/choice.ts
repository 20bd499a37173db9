import os from "node:os";
import path from "node:path";
import { z } from "zod";
import type { Environment } from "../../../../protocol/environment.ts";
import { DEFAULT_EMBEDDINGS, type IndexConfig } from "../../../base/config/schema.ts";

const DEFAULT_HUB = "https://huggingface.co";

export type ModelChoice =
  | { from: "folder"; name: string }
  | { from: "hub"; name: string; hub: string | null; token?: string; cache: string }
  | { from: "endpoint"; name: string; url: string; key?: string };

/** Null when vectors are off. A relative folder is taken from `configFolder`. */
export function chooseModel(
  { embeddings = DEFAULT_EMBEDDINGS, endpoint }: z.infer<typeof IndexConfig> = {},
  env: Environment,
  { configFolder, cache }: { configFolder: string; cache: string },
): ModelChoice | null {
  const name = env.PITWALL_EMBEDDINGS || embeddings;
  if (name === null || name === "off") return null;
  if (endpoint) return { from: "endpoint", name, url: endpoint, key: env.PITWALL_EMBEDDINGS_KEY };
  if (!/^\w[\w.-]*\/\w[\w.-]*$/.test(name))
    return { from: "folder", name: path.resolve(configFolder, name.replace(/^~(?=\/)/, os.homedir())) };
  const isOffline = /^(1|true|yes|on)$/i.test(env.HF_HUB_OFFLINE ?? "");
  const hub = isOffline ? null : env.HF_ENDPOINT || DEFAULT_HUB;
  return { from: "hub", name, hub, token: env.HF_TOKEN, cache: path.join(cache, name) };
}
