// Follows symlinks within a commit. Nothing on disk is read, so no link can lead to a file of the person's.
import path from "node:path";
import type { Git } from "./git.ts";

export const SYMLINK = "120000";
const MAX_LINKS = 16;
const MAX_TARGET_BYTES = 4096;

export interface Found {
  /** From the repository's root, with no link in it. */
  path: string;
  type: string;
  id: string;
  size: number;
}

/** What a path leads to. Null when that is outside the commit, missing, or a loop. */
export async function followLinks(repo: Git, commit: string, file: string): Promise<Found | null> {
  let current = file;
  for (let links = 0; links <= MAX_LINKS; links++) {
    const names = path.posix.normalize(current).replace(/\/$/, "").split("/");
    if (["", ".", ".."].includes(names[0] ?? "") || current.includes("\0")) return null;
    const steps = names.map((_, at) => names.slice(0, at + 1).join("/"));
    const args = ["--literal-pathspecs", "ls-tree", "-z", "-t", "-l", commit, "--", ...steps];
    const entries = (await repo.listObjects(args, commit).catch(() => [])).map((entry) => {
      const [, mode, type = "", id = "", size, name = ""] =
        /(\d+) (\w+) (\w+) +(\S+)\t(.*)/s.exec(entry) ?? [];
      return { mode, type, id, size: Number(size), path: name };
    });
    const link = entries.find((entry) => entry.mode === SYMLINK && steps.includes(entry.path));
    if (!link) return entries.find((entry) => entry.path === steps.at(-1)) ?? null;
    if (link.size > MAX_TARGET_BYTES) return null;
    const target = await repo.run(["cat-file", "blob", link.id]);
    if (target.startsWith("/")) return null;
    const rest = names.slice(steps.indexOf(link.path) + 1);
    current = path.posix.join(path.posix.dirname(link.path), target, ...rest);
  }
  return null;
}
