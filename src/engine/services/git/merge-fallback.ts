// `merge-tree --write-tree` came in git 2.38. Before that, the same merge algorithm is reached through `git merge`.
import { mkdir, mkdtemp, rm, symlink, writeFile } from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import { ENGINE_IDENTITY, type Git, type GitResult } from "./git.ts";
import { literalPattern } from "./sandbox-git.ts";

const MERGE = "merge --quiet --strategy=ort --no-ff --no-commit --no-autostash --no-verify-signatures";
const MERGE_SETTINGS = String.raw`^(merge\..*|diff\.rename.*)$`;
const MERGE_ATTRIBUTES = ["merge", "conflict-marker-size", "text", "eol"];

/** Follows the repository's own config, which says where a partial clone gets its objects. */
const OWN_CONFIG = `[core]
sparseCheckout = true
sparseCheckoutCone = false
[index]
sparse = false
[rerere]
enabled = false
[user]
name = ${ENGINE_IDENTITY.name}
email = ${ENGINE_IDENTITY.email}`;

/**
 * Answers as `git merge-tree --write-tree --no-messages -z` would in `repo`, except that markers call our side
 * HEAD. The merge runs in a scratch repository with an empty sparse checkout, so only files with a conflict are
 * written. Attributes and drivers are those of `repo`, and never those of the commits.
 */
export async function mergeInSparseCheckout(repo: Git, ours: string, theirs: string): Promise<GitResult> {
  const [objects, shallow, configFile, config, attributes] = await Promise.all([
    repo.gitPath("objects"),
    repo.gitPath("shallow"),
    repo.gitPath("config"),
    mergeSettings(repo),
    attributeLines(repo, ours, theirs),
  ]);
  const format = ours.length === 64 ? "sha256" : "sha1";
  const gitFiles = {
    HEAD: ours,
    config: `[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = ${format}\n[include]\npath = included\n${OWN_CONFIG}`,
    "info/sparse-checkout": "!*",
    // An agent's attributes must start none of the person's drivers, nor a filter on a file with a conflict.
    "info/attributes": ["* -filter !merge !working-tree-encoding", ...attributes].join("\n"),
  };
  const scratch = await mkdtemp(path.join(os.tmpdir(), "pitwall-merge-"));
  const inGit = (name: string): string => path.join(scratch, "git", name);
  const env = {
    GIT_DIR: inGit(""),
    GIT_WORK_TREE: path.join(scratch, "files"),
    GIT_OBJECT_DIRECTORY: objects,
    PITWALL_CHECKOUT: repo.folder,
  };
  const options = { env, config };
  try {
    for (const folder of [env.GIT_WORK_TREE, inGit("refs"), inGit("info")])
      await mkdir(folder, { recursive: true });
    for (const [name, text] of Object.entries(gitFiles)) await writeFile(inGit(name), `${text}\n`, "latin1");
    await symlink(shallow, inGit("shallow"));
    await symlink(configFile, inGit("included"));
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

/** As `repo` sees them, so that a driver which it has disabled stays so. */
async function mergeSettings(repo: Git): Promise<Record<string, string>> {
  const { stdout } = await repo.attempt(["config", "-z", "--get-regexp", MERGE_SETTINGS]);
  return Object.fromEntries(
    Array.from(stdout.matchAll(/([^\n\0]+)(?:\n([^\0]*))?\0/g), ([, name = "", value = "true"]) => [
      name,
      name.endsWith(".driver") ? inCheckout(value) : value,
    ]),
  );
}

/** A driver may name a tracked script, so it runs in the person's checkout. Its three files go there and back. */
function inCheckout(driver: string): string {
  return `mv %O %A %B "$PITWALL_CHECKOUT" || exit
    (cd "$PITWALL_CHECKOUT" || exit; unset GIT_DIR GIT_WORK_TREE GIT_OBJECT_DIRECTORY; ${driver}
    ); status=$?
    mv "$PITWALL_CHECKOUT"/%A .; rm -f "$PITWALL_CHECKOUT"/%O "$PITWALL_CHECKOUT"/%B; exit $status`;
}

/** What `repo` says about merging each file in which the sides differ, as lines of an attributes file in Latin-1. */
async function attributeLines(repo: Git, ours: string, theirs: string): Promise<string[]> {
  const files = await repo.runBytes(
    ["diff-tree", "-r", "-z", "--name-only", "--no-renames", ours, theirs],
    "",
  );
  const answers = await repo.runBytes(["check-attr", "-z", "--stdin", ...MERGE_ATTRIBUTES], files);
  return [...answers.matchAll(/([^\0]+)\0([^\0]+)\0([^\0]*)\0/g)].flatMap(
    ([, file = "", name = "", value = ""]) => {
      if (value === "unspecified") return [];
      const attribute = value === "set" ? name : value === "unset" ? `-${name}` : `${name}=${value}`;
      return `"${literalPattern(file).replace(/["\\]/g, "\\$&")}" ${attribute}`;
    },
  );
}
