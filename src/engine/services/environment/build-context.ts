import { existsSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat, utimes } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import type { Store } from "../git/store.ts";

/** A project's Dockerfile can lie outside its context, so it is always added under this name. */
export const DOCKERFILE_IN_CONTEXT = ".pitwall.Dockerfile";

const KEPT_MS = 24 * 3_600_000;

/** A tar file of one folder of a commit, with the Dockerfile added. The same content gives the same file. */
export async function buildContext(
  store: Store,
  commit: string,
  folder: string,
  dockerfile: string,
): Promise<string> {
  // An image that takes no files stays the same from one commit to the next.
  const takesFiles = /\b(COPY|ADD)\b|--mount/i.test(dockerfile);
  const entries = takesFiles ? await entriesOf(store, commit, folder) : [];
  const blob = await store.run(["hash-object", "-w", "--stdin"], { input: `${dockerfile}\n` });
  const input = [...entries, `100644 blob ${blob}\t${DOCKERFILE_IN_CONTEXT}`]
    .map((entry) => `${entry}\0`)
    .join("");
  const tree = await store.run(["mktree", "-z"], { input });

  const file = path.join(path.dirname(store.folder), "contexts", `${tree}.tar`);
  if (existsSync(file)) {
    await utimes(file, new Date(), new Date());
    return file;
  }
  await mkdir(path.dirname(file), { recursive: true });
  await removeUnused(path.dirname(file));
  await store.withScratchFile(async (draft) => {
    // The store has no work tree, so this keeps `export-ignore` from dropping files.
    await store.run(["archive", "--format=tar", "--worktree-attributes", `--output=${draft}`, tree]);
    await rename(draft, file);
  });
  return file;
}

/** Every commit can have a context of its own, and any of them can be made again. */
async function removeUnused(folder: string): Promise<void> {
  for (const name of await readdir(folder)) {
    const stats = await stat(path.join(folder, name)).catch(() => null);
    if (stats && Date.now() - stats.mtimeMs > KEPT_MS) await rm(path.join(folder, name), { force: true });
  }
}

async function entriesOf(store: Store, commit: string, folder: string): Promise<string[]> {
  const listing = await store.ask(["ls-tree", "-z", `${commit}:${folder === "." ? "" : folder}`]);
  if (listing !== null) return listing.split("\0").filter(Boolean);
  throw new Failure(
    "usage",
    `The image's context, ${folder}, is not a folder of the task's commit. Commit it.`,
  );
}
