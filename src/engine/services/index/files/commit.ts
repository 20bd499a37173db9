import type { Git } from "../../git/git.ts";
import { isSkippedPath } from "./skip.ts";
import type { Listed } from "./source.ts";

/** The regular files of a commit, and of those of its submodules whose commits the repository holds too. */
export async function listCommit(repo: Git, commit: string, prefix = ""): Promise<Listed[]> {
  const files: Listed[] = [];
  for (const entry of await repo.list(["ls-tree", "-r", "-z", commit])) {
    const [, mode = "", hash = "", name = ""] = /^(\d+) \w+ (\w+)\t(.*)$/s.exec(entry) ?? [];
    const path = prefix + name;
    if (mode.startsWith("100") && !isSkippedPath(path))
      files.push({ path, hash, folder: repo.folder, onDisk: false });
    if (mode === "160000" && (await repo.resolve(`${hash}^{commit}`)))
      for (const inner of await listCommit(repo, hash, `${path}/`)) files.push(inner);
  }
  return files;
}
