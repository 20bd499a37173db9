import { readdir } from "node:fs/promises";
import path from "node:path";
import type { Store } from "../services/git/store.ts";

const MOST_PACKS = 32;

const underWay = new Set<string>();

/**
 * Each checkpoint adds a pack and a ref, and every git command opens each pack. Merging them geometrically
 * leaves the large ones alone, and drops no object, so a checkpoint that is on its way in is safe.
 */
export async function keepCompact(store: Store): Promise<void> {
  if (underWay.has(store.folder)) return;
  underWay.add(store.folder);
  try {
    const files = await readdir(path.join(store.folder, "objects", "pack"));
    if (files.filter((name) => name.endsWith(".pack")).length <= MOST_PACKS) return;
    await store.run(["repack", "-d", "-n", "--quiet", "--geometric=2", "--no-write-bitmap-index"]);
    await store.run(["pack-refs", "--all"]);
  } catch (error) {
    console.error("Could not compact the store:", error);
  } finally {
    underWay.delete(store.folder);
  }
}
