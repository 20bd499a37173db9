import { existsSync, statSync } from "node:fs";
import { copyFile, utimes } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { withoutUnsafeFilters } from "./agents-files.ts";
import { Git, type GitOptions, type Identity } from "./git.ts";
import { lfsNotices } from "./lfs.ts";
import { submoduleNotices } from "./submodules.ts";

// Questions about the person's repository. Nothing here changes it.

export async function findRoot(cwd: string): Promise<string> {
  const { exitCode, stdout, stderr } = await new Git(cwd).attempt(["rev-parse", "--show-toplevel"]);
  if (exitCode === 0) return stdout.replace(/\n$/, "");
  if (!/not a git repository|work tree/.test(stderr))
    throw new Failure("usage", `git cannot use ${cwd}: ${stderr}`);
  throw new Failure(
    "usage",
    `${cwd} is not a git repository. Go to your project's checkout, or run \`git init\` here.`,
  );
}

export function isGone(root: string): boolean {
  return !existsSync(path.join(root, ".git"));
}

/** Null on a detached HEAD. */
export async function currentBranch(repo: Git): Promise<string | null> {
  return (await repo.ask(["symbolic-ref", "--quiet", "HEAD"]))?.replace(/^refs\/heads\//, "") ?? null;
}

/** Changed, staged and untracked files, as `git status` shows them. */
export async function uncommittedFiles(repo: Git): Promise<string[]> {
  const entries = await repo.list(
    ["status", "--porcelain", "-z", "--no-renames"],
    await withoutUnsafeFilters(repo),
  );
  return entries.map((entry) => entry.slice("XY ".length));
}

const MARKER_FILES = {
  "rebase-merge": "A rebase",
  "rebase-apply/applying": "A `git am`",
  "rebase-apply": "A rebase",
  BISECT_LOG: "A bisect",
  MERGE_HEAD: "A merge",
  sequencer: "A cherry-pick or revert",
};
const MARKER_REFS = { CHERRY_PICK_HEAD: "A cherry-pick", REVERT_HEAD: "A revert" };

/** What git has stopped in the middle of, as the start of a sentence. */
export async function operationUnderWay(repo: Git): Promise<string | null> {
  const gitFolder = await repo.run(["rev-parse", "--absolute-git-dir"]);
  for (const [file, name] of Object.entries(MARKER_FILES))
    if (existsSync(path.join(gitFolder, file))) return name;
  for (const [ref, name] of Object.entries(MARKER_REFS)) if (await repo.resolve(ref)) return name;
  return null;
}

/** The options with which git uses `file` as its index, and writes no part of it into the repository. */
export function withIndex(file: string, env?: Record<string, string>): GitOptions {
  return {
    env: { ...env, GIT_INDEX_FILE: file },
    config: {
      "core.splitIndex": "false",
      "index.sparse": "false",
      "core.ignoreStat": "false",
      "core.safecrlf": "false",
    },
  };
}

/** A new repository has no index, and then no copy is made. */
export async function copyIndex(repo: Git, to: string): Promise<void> {
  await copyIndexFile(await repo.gitPath("index"), to);
}

export async function copyIndexFile(index: string, to: string): Promise<void> {
  const found = statSync(index, { throwIfNoEntry: false });
  if (!found) return;
  await copyFile(index, to);
  // git trusts a file's size and time only if it is older than the index.
  await utimes(to, found.atime, Math.floor(found.mtimeMs / 1000));
}

export async function identityOf(repo: Git): Promise<Identity> {
  const [name, email] = await Promise.all([
    repo.ask(["config", "user.name"]),
    repo.ask(["config", "user.email"]),
  ]);
  return { name: name || "pitwall", email: email || "pitwall@localhost" };
}

/** `pitwall/t3-fix-routing`, with a number added when another state folder has used that name. */
export async function freeBranchName(repo: Git, alias: string, title: string): Promise<string> {
  const words =
    title
      .normalize("NFKD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .match(/[a-z0-9]+/g) ?? [];
  const stem = [alias, ...words.slice(0, 6)].join("-").slice(0, 48).replace(/-$/, "");
  // git cannot keep branches under a name that is itself a branch.
  const separator = (await repo.resolve("refs/heads/pitwall")) ? "-" : "/";
  for (let n = 1; ; n++) {
    const name = `pitwall${separator}${stem}${n > 1 ? `-${n}` : ""}`;
    if (!(await repo.resolve(`refs/heads/${name}`))) return name;
  }
}

/** What a task's clone will lack, for the person to see when it starts. */
export async function repositoryNotices(repo: Git): Promise<string[]> {
  return (await Promise.all([submoduleNotices(repo), lfsNotices(repo)])).flat();
}
