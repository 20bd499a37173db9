// Reads one file for the code viewer: only one that git knows, from a commit or from the person's checkout.
import { lstat, readFile, realpath } from "node:fs/promises";
import path from "node:path";
import { UsageError } from "../../../protocol/failure.ts";
import { decodeText } from "../../base/encoding.ts";
import { entriesOf, isFile } from "./commits.ts";
import type { FilterRecord } from "./filter-records.ts";
import { asUtf8, type Git } from "./git.ts";

const MAX_MEGABYTES = 2;

/** The files of one version of a repository, by their paths from its root. */
export interface SourceFiles {
  paths: string[];
  read(file: string): Promise<string>;
}

/** `filtered` gives what an agent wrote, for a file that the commit holds encrypted or as a pointer. */
export async function filesAt(
  git: Git,
  commit: string,
  filtered?: Map<string, FilterRecord>,
): Promise<SourceFiles> {
  const entries = new Map((await entriesOf(git, commit)).map((entry) => [asUtf8(entry.path), entry]));
  return {
    paths: [...entries.keys()],
    async read(file) {
      const entry = entries.get(file);
      if (!entry || !isFile(entry)) throw notRegular(file);
      const blob = filtered?.get(entry.blob)?.content ?? entry.blob;
      refuseLarge(file, Number(await git.run(["cat-file", "-s", blob])));
      const { stdout } = await git.attempt(["cat-file", "blob", blob], { encoding: "latin1" });
      return textOf(file, Buffer.from(stdout, "latin1"));
    },
  };
}

/** As they are on disk, with new files unless git ignores them. */
export async function filesInCheckout(repo: Git): Promise<SourceFiles> {
  const listed = await repo.list(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  return {
    paths: [...new Set(listed)],
    async read(file) {
      const full = path.join(await realpath(repo.folder), file);
      const stats = await lstat(full).catch(() => null);
      if (!stats) throw new UsageError(`${file} has been deleted from your checkout.`);
      // One of its folders may have become a link.
      if (!stats.isFile() || (await realpath(full)) !== full) throw notRegular(file);
      refuseLarge(file, stats.size);
      return textOf(file, await readFile(full));
    },
  };
}

/** The file that `name` means, or else all whose paths end in it. An absolute name must lie in one of `roots`. */
export function matchFiles({ paths }: SourceFiles, name: string, roots: string[]): string[] {
  const normal = path.posix.normalize(name);
  const root = roots.find((folder) => normal.startsWith(`${folder}/`));
  const relative = root === undefined ? normal : normal.slice(root.length + 1);
  if (/^(\/|~\/|\.\.\/)/.test(relative))
    throw new UsageError(`${name} is outside the repository, and only its files are shown.`);
  if (paths.includes(relative)) return [relative];
  if (root !== undefined) return [];
  const ending = paths.filter((file) => file.endsWith(`/${relative}`));
  // A patch names its sides a/ and b/.
  return ending.length > 0
    ? ending
    : paths.filter((file) => relative === `a/${file}` || relative === `b/${file}`);
}

function refuseLarge(file: string, bytes: number): void {
  if (bytes > MAX_MEGABYTES * 2 ** 20)
    throw new UsageError(
      `${file} is over ${MAX_MEGABYTES} MB, which is too large to show. Open it in your editor.`,
    );
}

function textOf(file: string, bytes: Buffer): string {
  const text = decodeText(bytes);
  if (text.includes("\0")) throw new UsageError(`${file} is a binary file, so it has no lines to show.`);
  return text;
}

function notRegular(file: string): UsageError {
  return new UsageError(`${file} is a submodule or lies behind a symbolic link, and neither is followed.`);
}
