// `merge-tree --write-tree` came in git 2.38. Before that, the same merge algorithm is reached through `git merge`.
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { ENGINE_IDENTITY, type Git, type GitResult } from "./git.ts";

const MERGE = "merge --quiet --strategy=ort --no-ff --no-commit --no-autostash --no-verify-signatures";

/**
 * Answers as `git merge-tree --write-tree --no-messages -z` would in the bare `repo`, except that markers call
 * our side HEAD. The merge runs in a scratch repository with an empty sparse checkout, so only files with a
 * conflict are written, and no `.gitattributes` is there to choose a merge driver.
 */
export async function mergeInSparseCheckout(
  repo: Git,
  ours: string,
  theirs: string,
  settings: Record<string, string>,
): Promise<GitResult> {
  const scratch = await mkdtemp(path.join(os.tmpdir(), "pitwall-merge-"));
  const options = {
    env: { GIT_DIR: path.join(scratch, "git"), GIT_WORK_TREE: path.join(scratch, "files") },
    config: {
      ...settings,
      "core.sparseCheckout": "true",
      "core.sparseCheckoutCone": "false",
      "rerere.enabled": "false",
      "user.name": ENGINE_IDENTITY.name,
      "user.email": ENGINE_IDENTITY.email,
    },
  };
  try {
    await mkdir(options.env.GIT_WORK_TREE);
    await borrowObjects(options.env.GIT_DIR, repo, ours);
    await repo.run(["read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD"], options);
    const merged = await repo.attempt([...MERGE.split(" "), theirs], options);
    const isClean = merged.exitCode === 0;
    // AUTO_MERGE is the tree with the markers. A merge that could not start leaves none.
    const tree = await repo.attempt(
      isClean ? ["write-tree"] : ["rev-parse", "--verify", "AUTO_MERGE"],
      options,
    );
    if (tree.exitCode !== 0) return { ...merged, stdout: "", stderr: merged.stderr || tree.stderr };
    const stages = isClean ? [] : await repo.listBytes(["ls-files", "--unmerged", "-z"], options);
    return { ...merged, stdout: [tree.stdout.trim(), ...stages].join("\0") };
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

/** Makes a git folder that is at `head`, and reads and writes the objects of `repo`. */
async function borrowObjects(folder: string, repo: Git, head: string): Promise<void> {
  for (const name of ["refs", "info"]) await mkdir(path.join(folder, name), { recursive: true });
  const format = head.length === 64 ? "sha256" : "sha1";
  const files = {
    HEAD: head,
    config: `[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = ${format}`,
    "info/sparse-checkout": "!*",
    // An agent's attributes must not start one of the person's filters on a file with a conflict.
    "info/attributes": "* -filter -text -ident !working-tree-encoding",
  };
  await Promise.all([
    ...Object.entries(files).map(([name, text]) => writeFile(path.join(folder, name), `${text}\n`)),
    ...["objects", "shallow"].map((name) => symlink(path.join(repo.folder, name), path.join(folder, name))),
  ]);
}
