import { mkdir, rm } from "node:fs/promises";
import path from "node:path";
import { Git, type GitOptions, type GitResult } from "../../services/git/git.ts";
import type { Store } from "../../services/git/store.ts";

/**
 * Reads the objects of both the store and the person's repository, and writes to neither. It has the store's
 * settings, so that no merge driver of the repository's can drop one side of a trial merge.
 */
class Overlay extends Git {
  readonly #env: Record<string, string>;

  constructor(store: Store, scratch: string, theirs: string) {
    super(store.folder);
    const quoted = [path.join(store.folder, "objects"), theirs].map((folder) => JSON.stringify(folder));
    this.#env = { GIT_OBJECT_DIRECTORY: scratch, GIT_ALTERNATE_OBJECT_DIRECTORIES: quoted.join(":") };
  }

  override attempt(args: string[], options: GitOptions = {}): Promise<GitResult> {
    return super.attempt(args, { ...options, env: { ...options.env, ...this.#env } });
  }
}

export async function withOverlay<Result>(
  store: Store,
  repo: Git,
  use: (both: Git) => Promise<Result>,
): Promise<Result> {
  const theirs = path.resolve(repo.folder, await repo.run(["rev-parse", "--git-path", "objects"]));
  const scratch = path.join(path.dirname(store.folder), "trial-merges");
  await mkdir(scratch, { recursive: true });
  try {
    return await use(new Overlay(store, scratch, theirs));
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
