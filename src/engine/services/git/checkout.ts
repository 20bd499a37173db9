// Read-only queries about the person's repository.
import { existsSync, statSync } from "node:fs";
import { copyFile, utimes } from "node:fs/promises";
import path from "node:path";
import { UsageError } from "../../../protocol/failure.ts";
import { ENGINE_IDENTITY, Git, type GitOptions, type Identity } from "./git.ts";
import { lfsNotices } from "./lfs.ts";
import { submoduleNotices } from "./submodules.ts";
import { withoutUnsafeFilters } from "./unsafe-commands.ts";

const MARKER_FILES = {
  "rebase-merge": "A rebase",
  "rebase-apply/applying": "A `git am`",
  "rebase-apply": "A rebase",
  BISECT_LOG: "A bisect",
  MERGE_HEAD: "A merge",
  sequencer: "A cherry-pick or revert",
};
const MARKER_REFS = { CHERRY_PICK_HEAD: "A cherry-pick", REVERT_HEAD: "A revert" };

/** A checkout for the length of one request, in which its settings are read only once. */
export class BriefCheckout extends Git {
  #settings: Promise<Map<string, string>> | undefined;

  override settings(options?: GitOptions): Promise<Map<string, string>> {
    return options ? super.settings(options) : (this.#settings ??= super.settings());
  }
}

export async function findRoot(cwd: string): Promise<string> {
  const { exitCode, stdout, stderr } = await new Git(cwd).attempt(["rev-parse", "--show-toplevel"]);
  if (exitCode === 0) return stdout.replace(/\n$/, "");
  if (!/not a git repository|work tree/.test(stderr))
    throw new UsageError(`git cannot use ${cwd}: ${stderr}`);
  throw new UsageError(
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
  const options = await withoutUnsafeFilters(repo);
  const entries = await repo.list(["status", "--porcelain", "-z", "--no-renames"], options);
  return entries.map((entry) => entry.slice("XY ".length));
}

/** The git operation that is in progress, worded as the start of a sentence. */
export async function operationInProgress(repo: Git): Promise<string | null> {
  const gitFolder = await repo.gitFolder();
  for (const [file, name] of Object.entries(MARKER_FILES))
    if (existsSync(path.join(gitFolder, file))) return name;
  for (const [ref, name] of Object.entries(MARKER_REFS)) if (await repo.resolve(ref)) return name;
  return null;
}

/** Options that make git use `file` as its index, without writing a shared index into the repository. */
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
  const settings = await repo.settings();
  const [name, email] = [settings.get("user.name"), settings.get("user.email")];
  return { name: name || ENGINE_IDENTITY.name, email: email || ENGINE_IDENTITY.email };
}

/** Tells the person, when a task starts, what its workspace will lack. */
export async function repositoryNotices(repo: Git): Promise<string[]> {
  return (await Promise.all([submoduleNotices(repo), lfsNotices(repo)])).flat();
}
