import { constants, existsSync, statSync } from "node:fs";
import { copyFile, mkdir, readFile, rename } from "node:fs/promises";
import path from "node:path";
import { plural } from "../../protocol/text.ts";
import type { Control } from "../../sandbox/sandbox.ts";
import type { Git } from "./git.ts";
import { inside, sendFile } from "./inside.ts";
import type { Store } from "./store.ts";

// Sandboxes have neither git-lfs nor its server. A clone gets the content that the person has, and a
// filter that swaps it with its pointer, so that it does not look changed.

const MAX_MEGABYTES = 512;

const RECEIVE = `
  file=$1 commit=$2
  mkdir -p .git/lfs/{clean,smudge}
  pointer=$(git rev-parse "$commit:$file")
  content=.git/lfs/smudge/$pointer
  cat > "$content"
  git cat-file blob "$pointer" > ".git/lfs/clean/$(git hash-object --no-filters "$content")"
  if [[ -f $file && ! -L $file && $(git hash-object --no-filters -- "$file") == "$pointer" ]]; then
    cat "$content" > "$file"
  fi`;

const INSTALL_FILTER = `
  for way in clean smudge; do
    git config filter.lfs.$way 'given=$(mktemp) && cat > "$given" &&
      { cat ".git/lfs/'$way'/$(git hash-object --no-filters "$given")" 2> /dev/null || cat "$given"; } && rm "$given"'
  done
  git read-tree HEAD
  git update-index -q --refresh || :`;

interface Pointer {
  file: string;
  oid: string;
}

async function pointersIn(objects: Git, commit: string): Promise<Pointer[]> {
  const flags = [
    "-I",
    "-z",
    "-E",
    "--no-color",
    "--no-line-number",
    "--no-column",
    "--no-recurse-submodules",
  ];
  const found = await objects.ask(["grep", ...flags, "^oid sha256:[0-9a-f]{64}$", commit]);
  return Array.from(
    found?.matchAll(/[^:]+:([^\0]+)\0oid sha256:(\w+)/g) ?? [],
    ([, file = "", oid = ""]) => ({ file, oid }),
  );
}

/** Those whose content is in the person's repository, the smallest first, as far as the limit allows. */
function available(pointers: Pointer[], gitFolder: string): (Pointer & { source: string })[] {
  let total = 0;
  return pointers
    .flatMap(({ file, oid }) => {
      const source = path.join(gitFolder, "lfs", "objects", oid.slice(0, 2), oid.slice(2, 4), oid);
      const size = statSync(source, { throwIfNoEntry: false })?.size;
      return size === undefined ? [] : [{ file, oid, source, size }];
    })
    .sort((a, b) => a.size - b.size)
    .filter(({ size }) => (total += size) <= MAX_MEGABYTES * 1024 ** 2);
}

const keptAt = (store: Store, oid = ""): string => path.join(store.folder, "lfs", oid);

/** Copies the content of a commit's LFS files from the person's repository to the store. */
export async function takeLfsFiles(gitFolder: string, store: Store, commit: string): Promise<void> {
  if (!existsSync(path.join(gitFolder, "lfs", "objects"))) return;
  for (const { oid, source } of available(await pointersIn(store, commit), gitFolder)) {
    if (existsSync(keptAt(store, oid))) continue;
    await mkdir(keptAt(store), { recursive: true });
    await store.withScratchFile(async (draft) => {
      await copyFile(source, draft, constants.COPYFILE_FICLONE);
      await rename(draft, keptAt(store, oid));
    });
  }
}

/** Gives a new clone of `commit` the content of its LFS files. */
export async function sendLfsFiles(control: Control, store: Store, commit: string): Promise<void> {
  if (!existsSync(keptAt(store))) return;
  const kept = (await pointersIn(store, commit)).filter(({ oid }) => existsSync(keptAt(store, oid)));
  for (const { file, oid } of kept) {
    await sendFile(keptAt(store, oid), (input) =>
      inside(control, `copy ${file}`, RECEIVE, { args: [file, commit], input }),
    );
  }
  if (kept.length > 0) await inside(control, "set up LFS files", INSTALL_FILTER, {});
}

export async function lfsNotices(repo: Git): Promise<string[]> {
  const attributes = await readFile(path.join(repo.folder, ".gitattributes"), "utf8").catch(() => "");
  if (!attributes.includes("filter=lfs") && !existsSync(path.join(repo.folder, ".git", "lfs"))) return [];
  const [pointers, gitFolder] = await Promise.all([
    pointersIn(repo, "HEAD"),
    repo.run(["rev-parse", "--git-common-dir"]),
  ]);
  if (pointers.length === 0) return [];
  const missing = pointers.length - available(pointers, path.resolve(repo.folder, gitFolder)).length;
  const notices = [
    "A Git LFS file that an agent changes or adds comes back as an ordinary file, not as a pointer.",
  ];
  if (missing > 0) {
    notices.push(
      `Agents see only the pointer of ${plural(missing, "Git LFS file")}. They get what \`git lfs pull\` has fetched, up to ${MAX_MEGABYTES} MB.`,
    );
  }
  return notices;
}
