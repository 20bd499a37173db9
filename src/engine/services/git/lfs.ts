// Sandboxes have neither git-lfs nor its server, so the store caches the content that the person has fetched.
import { constants, existsSync, statSync } from "node:fs";
import { copyFile, mkdir, readFile, rename } from "node:fs/promises";
import path from "node:path";
import { plural } from "../../../protocol/text.ts";
import type { Git } from "./git.ts";
import type { Store } from "./store.ts";

const MAX_MEGABYTES = 512;
/** The longest that a pointer file can be. */
export const POINTER_BYTES = 1024;

interface Pointer {
  file: string;
  oid: string;
}

/** Null for any text that is not exactly a pointer. */
export function parsePointer(text: string): { oid: string; size: number } | null {
  const [, oid, size] =
    /^version https:\S+\r?\n(?:ext-.*\r?\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*$/.exec(text) ?? [];
  return oid === undefined ? null : { oid, size: Number(size) };
}

/** Where the person's git-lfs keeps content. */
export async function lfsFolderOf(repo: Git): Promise<string> {
  return path.resolve(await repo.commonFolder(), (await repo.settings()).get("lfs.storage") || "lfs");
}

export function lfsObject(lfsFolder: string, oid: string): string {
  return path.join(lfsFolder, "objects", oid.slice(0, 2), oid.slice(2, 4), oid);
}

export function lfsCachePath(store: Store, oid = ""): string {
  return path.join(store.folder, "lfs", oid);
}

/** Copies the content of a commit's LFS files from the person's repository to the store. */
export async function takeLfsFiles(repo: Git, store: Store, commit: string): Promise<void> {
  const lfsFolder = await lfsFolderOf(repo);
  if (!existsSync(path.join(lfsFolder, "objects"))) return;
  for (const { oid, source } of available(await pointersIn(store, commit), lfsFolder)) {
    if (existsSync(lfsCachePath(store, oid))) continue;
    await mkdir(lfsCachePath(store), { recursive: true });
    await store.withScratchFile(async (draft) => {
      await copyFile(source, draft, constants.COPYFILE_FICLONE);
      await rename(draft, lfsCachePath(store, oid));
    });
  }
}

/** The LFS files of a commit whose content the store has. */
export async function cachedLfsFiles(
  store: Store,
  commit: string,
): Promise<{ file: string; source: string }[]> {
  if (!existsSync(lfsCachePath(store))) return [];
  return (await pointersIn(store, commit))
    .map(({ file, oid }) => ({ file, source: lfsCachePath(store, oid) }))
    .filter(({ source }) => existsSync(source));
}

export async function lfsNotices(repo: Git): Promise<string[]> {
  const attributes = await readFile(path.join(repo.folder, ".gitattributes"), "utf8").catch(() => "");
  if (!attributes.includes("filter=lfs") && !existsSync(path.join(repo.folder, ".git", "lfs"))) return [];
  const [pointers, lfsFolder] = await Promise.all([pointersIn(repo, "HEAD"), lfsFolderOf(repo)]);
  if (pointers.length === 0) return [];
  const missing = pointers.length - available(pointers, lfsFolder).length;
  if (missing === 0) return [];
  return [
    `Agents see only the pointer of ${plural(missing, "Git LFS file")}. They get what \`git lfs pull\` has fetched, up to ${MAX_MEGABYTES} MB.`,
  ];
}

async function pointersIn(objects: Git, commit: string): Promise<Pointer[]> {
  const flags = "-I -z -E --no-color --no-line-number --no-column --no-recurse-submodules".split(" ");
  const found = await objects.ask(["grep", ...flags, "^oid sha256:[0-9a-f]{64}$", commit]);
  return Array.from(
    found?.matchAll(/[^:]+:([^\0]+)\0oid sha256:(\w+)/g) ?? [],
    ([, file = "", oid = ""]) => ({ file, oid }),
  );
}

/** The pointers whose content the person's repository has, smallest first, up to the size limit. */
function available(pointers: Pointer[], lfsFolder: string): (Pointer & { source: string })[] {
  let total = 0;
  return pointers
    .flatMap(({ file, oid }) => {
      const source = lfsObject(lfsFolder, oid);
      const size = statSync(source, { throwIfNoEntry: false })?.size;
      return size === undefined ? [] : [{ file, oid, source, size }];
    })
    .sort((a, b) => a.size - b.size)
    .filter(({ size }) => (total += size) <= MAX_MEGABYTES * 1024 ** 2);
}
