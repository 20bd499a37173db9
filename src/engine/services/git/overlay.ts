import { mkdir, rm } from "node:fs/promises";
import path from "node:path";
import { KeyedMutex } from "../../base/locks.ts";
import { Git, type GitOptions, type GitResult } from "./git.ts";
import type { Store } from "./store.ts";

/** Renormalizing would let an agent's attributes pick a filter of the person's. What is written is thrown away. */
const SETTINGS = { "merge.renormalize": "false", "core.fsync": "none" };

/** By store. */
const scratchFolders = new KeyedMutex();

/** For trial merges: a git that reads the objects of the store, and of `repo` if given, and writes to neither. */
export async function withOverlay<Result>(
  store: Store,
  repo: Git | null,
  use: (overlay: Git) => Promise<Result>,
): Promise<Result> {
  const objects = [store.objectsFolder, ...(repo ? [await repo.gitPath("objects")] : [])];
  const scratch = path.join(path.dirname(store.folder), "trial-merges");
  return scratchFolders.run(store.folder, async () => {
    await mkdir(scratch, { recursive: true });
    try {
      return await use(new Overlay(store, scratch, objects));
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  });
}

/** It has the store's settings, so that no merge driver of the repository's can drop one side of a trial merge. */
class Overlay extends Git {
  readonly #env: Record<string, string>;

  constructor(store: Store, scratch: string, objects: string[]) {
    super(store.folder);
    const alternates = objects.map((folder) => JSON.stringify(folder)).join(":");
    this.#env = { GIT_OBJECT_DIRECTORY: scratch, GIT_ALTERNATE_OBJECT_DIRECTORIES: alternates };
  }

  override attempt(args: string[], options: GitOptions = {}): Promise<GitResult> {
    const [env, config] = [
      { ...options.env, ...this.#env },
      { ...options.config, ...SETTINGS },
    ];
    return super.attempt(args, { ...options, env, config });
  }
}
