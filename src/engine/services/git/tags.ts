import { existsSync, readdirSync } from "node:fs";
import path from "node:path";
import type { Git } from "./git.ts";
import type { Store } from "./store.ts";

// Builds take their version from `git describe`, so the tags in a commit's history travel with it.

const MAX_TAGS = 500;

export interface Tag {
  id: string;
  ref: string;
}

async function listTags(objects: Git, filter: string): Promise<Tag[]> {
  const newest = ["--sort=-creatordate", `--count=${MAX_TAGS}`];
  const lines = await objects.run([
    "for-each-ref",
    filter,
    ...newest,
    "--format=%(objectname) %(refname)",
    "refs/tags",
  ]);
  return Array.from(lines.matchAll(/^(\w+) (.+)$/gm), ([, id = "", ref = ""]) => ({ id, ref }));
}

/** The store must have `commit` already, with its history if `withHistory`. */
export async function takeTags(repo: Git, store: Store, commit: string, withHistory: boolean): Promise<void> {
  const tags = await listTags(repo, `${withHistory ? "--merged" : "--points-at"}=${commit}`);
  if (tags.length === 0) return;
  const flags = [
    "--quiet",
    "--no-tags",
    "--no-write-fetch-head",
    "--no-auto-gc",
    "--update-shallow",
    "--stdin",
  ];
  // A tag that cannot be stored, such as v1/a after v1, is no reason to refuse a task.
  await store.attempt(["fetch", ...flags, repo.folder], {
    input: tags.map(({ ref }) => `+${ref}:${ref}\n`).join(""),
    env: { GIT_ALLOW_PROTOCOL: "file" },
  });
}

export async function storedTags(store: Store, commit: string): Promise<Tag[]> {
  const loose = path.join(store.folder, "refs", "tags");
  const mayHaveTags =
    existsSync(path.join(store.folder, "packed-refs")) ||
    (existsSync(loose) && readdirSync(loose).length > 0);
  return mayHaveTags ? listTags(store, `--merged=${commit}`) : [];
}
