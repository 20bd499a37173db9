import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { Host } from "../../backend.ts";

export type Labels = Record<string, string>;

/** What manifests/network-policy.yaml selects. */
export const SANDBOX_LABEL = { "app.kubernetes.io/name": "pitwall-sandbox" };
/** As a label it holds a digest, since a workspace's name may not do as a label. As an annotation, the name. */
export const WORKSPACE_KEY = "pitwall.workspace";

export const randomName = (): string => randomBytes(6).toString("hex");

const digest = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 16);

/** Random, and not made from the folder's path: people who share a namespace may well have the same path. */
export function engineIdOf({ folder }: Host): string {
  const file = path.join(folder, "kubernetes-id");
  const known = existsSync(file) ? readFileSync(file, "utf8").trim() : "";
  if (known) return known;
  const id = randomName();
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(file, id, { flush: true });
  return id;
}

export function labelsOf(engine: string, workspace?: string): Labels {
  return { "pitwall.engine": engine, ...(workspace && { [WORKSPACE_KEY]: digest(workspace) }) };
}

export function selecting(labels: Labels): { labelSelector: string } {
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  return { labelSelector: pairs.join(",") };
}

export function claimName(
  engine: string,
  kind: "workspace" | "cache" | "private-cache",
  name: string,
): string {
  return `pitwall-${kind}-${engine}-${digest(name)}`;
}
