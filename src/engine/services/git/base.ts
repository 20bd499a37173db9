// A task's base: copies the commit that it starts from into the store, with its tags, submodules and LFS files.
import { existsSync, readdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import path from "node:path";
import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import type { Task } from "../../../protocol/state.ts";
import type { Base } from "../../../protocol/values.ts";
import { copyIndex, currentBranch, identityOf, withIndex } from "./checkout.ts";
import { asUtf8, ENGINE_IDENTITY, type Git } from "./git.ts";
import { takeLfsFiles } from "./lfs.ts";
import { isMarkedPartial, sizeOfHistory } from "./partial.ts";
import { copyCommit, QUIET_FETCH, type Store } from "./store.ts";
import { changedGitlinks, findSubmodules, markSubmodules } from "./submodules.ts";
import { withCommandGuard } from "./unsafe-commands.ts";

/** The subject of the commit that holds the person's uncommitted changes. */
export const UNCOMMITTED = "Add changes that were uncommitted when the task began";
const LAST_COPIED = "refs/last-copied";
const MAX_TAGS = 500;

/** A starting commit other than HEAD. */
export interface Start extends Pick<Base, "commit" | "branch" | "follows"> {
  /** The commit is in the store already, and perhaps nowhere else. */
  isStored?: boolean;
}

export interface Tag {
  id: string;
  ref: string;
}

/** Copies the commit that a task starts from into the store. The person's repository is only read. */
export async function takeBase(
  repo: Git,
  store: Store,
  task: string,
  includeUncommitted: boolean,
  start?: Start,
): Promise<Base> {
  if (start?.isStored) {
    await store.keep(task, "base", start.commit);
    return { commit: start.commit, branch: start.branch, follows: start.follows, includesUncommitted: false };
  }
  const isFirst = !existsSync(store.folder);
  try {
    return await copyBase(repo, store, task, includeUncommitted, start);
  } catch (error) {
    if (isFirst) await rm(store.folder, { recursive: true, force: true });
    throw error;
  }
}

/** Copies a later commit of the person's into the store, with the LFS content that a sandbox needs for it. */
export async function takeCommit(repo: Git, store: Store, commit: string): Promise<void> {
  await copyCommit(repo, store, commit, "--update-shallow");
  await takeLfsFiles(repo, store, commit);
}

/** The person's commit that a task began on, not counting the commit of their uncommitted changes. */
export function originOf({ commit, includesUncommitted }: Base): string {
  return includesUncommitted ? `${commit}^` : commit;
}

/** The id of `originOf`. Null if the store lacks it. */
export async function resolveOrigin(store: Store, base: Base): Promise<string | null> {
  return base.includesUncommitted ? store.resolve(originOf(base)) : base.commit;
}

/** The newest commit of a task's work, or its base while it has none. */
export function tipOf({ head, base }: Pick<Task, "head" | "base">): string {
  return head ?? base.commit;
}

/** Where a task's diff starts. Commits merged in from the person's branch are not part of it. */
export function startOfChanges({ merging, base }: Pick<Task, "merging" | "base">): string {
  return merging ?? base.commit;
}

export async function storedTags(store: Store, commit: string): Promise<Tag[]> {
  const loose = path.join(store.folder, "refs", "tags");
  const mayHaveTags =
    existsSync(path.join(store.folder, "packed-refs")) ||
    (existsSync(loose) && readdirSync(loose).length > 0);
  return mayHaveTags ? listTags(store, `--merged=${commit}`) : [];
}

async function copyBase(
  repo: Git,
  store: Store,
  task: string,
  includeUncommitted: boolean,
  from?: Start,
): Promise<Base> {
  if (!existsSync(store.folder)) await store.create(await repo.run(["rev-parse", "--show-object-format"]));
  const [head, branch, last, mayLack] = await Promise.all([
    from?.commit ?? repo.resolve("HEAD^{commit}"),
    from ? from.branch : currentBranch(repo),
    store.resolve(LAST_COPIED),
    isMarkedPartial(repo),
  ]);
  const withHistory = head !== null && (await copyHistory(repo, store, head, mayLack, last));
  if (head && head !== last) await store.attempt(["update-ref", LAST_COPIED, head]);
  const start = head ?? (await emptyRoot(store));
  const commit = includeUncommitted ? await commitWorkingTree(repo, store, start) : start;

  const { initialised } = await findSubmodules(repo, commit, store);
  for (const inner of initialised)
    await copyHistory(inner.repo, store, inner.commit, await isMarkedPartial(inner.repo), null);
  if (initialised.length > 0) await markSubmodules(store);
  await takeLfsFiles(repo, store, commit);
  const kept = new Set([commit, ...initialised.map((inner) => inner.commit)]);
  await Promise.all([
    head && takeTags(repo, store, head, withHistory),
    ...Array.from(kept, (each) => store.keep(task, "base", each)),
  ]);
  return { commit, branch, follows: from?.follows, includesUncommitted: commit !== start };
}

/**
 * Copies a commit, with its history unless the repository lacks some of that, and says which it was. `last` is a
 * commit that has been copied before.
 */
async function copyHistory(
  repo: Git,
  store: Store,
  commit: string,
  mayLack: boolean,
  last: string | null,
): Promise<boolean> {
  const isCut = mayLack && store.shallowCommits !== "";
  const known = last === null || isCut ? [] : [last];
  const isWhole = !mayLack || (await sizeOfHistory(repo, [commit], known)) !== null;
  if (isWhole && isCut) {
    // The store has earlier commits without their history. If the clone still lacks that of one, they all stay so.
    await copyCommit(repo, store, commit, "--unshallow").catch(() =>
      copyCommit(repo, store, commit, "--update-shallow"),
    );
    return true;
  }
  // Skip the fetch if possible: it scans every ref of the store even when nothing is new.
  if (commit === last) return isWhole;
  await copyCommit(repo, store, commit, isWhole ? "--update-shallow" : "--depth=1").catch(
    (error: unknown) => {
      if (isWhole) throw error;
      throw new UsageError(
        `${repo.folder} is a partial clone that lacks files of its commit. Fetch them with \`git archive ${commit.slice(0, 12)} > /dev/null\`.\n${messageOf(error)}`,
      );
    },
  );
  return isWhole;
}

/** The same commit every time, so that tasks begun in an empty repository share a history. */
async function emptyRoot(store: Store): Promise<string> {
  const author = { ...ENGINE_IDENTITY, date: "2000-01-01T00:00:00Z" };
  return store.commit(await store.run(["mktree"]), [], "Start the repository", author);
}

/** The tree of the person's index plus the changes that `git status` shows. */
async function treeOfStatus(repo: Git, store: Store, parent: string): Promise<string> {
  const setting = (await repo.ask(["config", "status.showUntrackedFiles"])) ?? "";
  const untracked = `--untracked-files=${/^(no|false|off|0)$/i.test(setting) ? "no" : "all"}`;
  const shown = await repo.listBytes(["status", "--porcelain", "-z", "--no-renames", untracked]);
  const pathsOf = (state: RegExp): string[] =>
    shown.filter((entry) => state.test(entry)).map((entry) => entry.slice("XY ".length));
  const nested = pathsOf(/^\?\?.*\/$/s)[0];
  if (nested) throw nestedRepositoryError(asUtf8(nested.slice(0, -1)));

  return store.withScratchFile(async (index) => {
    // The person's filters apply, while index and objects go to the store.
    const scratch = withIndex(index, { GIT_OBJECT_DIRECTORY: store.objectsFolder });
    await copyIndex(repo, index);
    await repo.feed(["update-index", "--force-remove", "-z", "--stdin"], pathsOf(/^[^U]D/), scratch);
    const update = ["update-index", "--add", "--remove", "--replace", "-z", "--stdin"];
    await repo.feed(update, pathsOf(/^(.[^ D]|UD)/), scratch);
    const tree = await repo.run(["write-tree", "--missing-ok"], scratch);
    await copyStagedFiles(repo, store, parent, tree);
    return tree;
  });
}

/** Staged blobs that have not changed since exist only in the person's repository. */
async function copyStagedFiles(repo: Git, store: Store, parent: string, tree: string): Promise<void> {
  const flags = ["--objects", "--missing=print", "--no-object-names"];
  const listing = await store.run(["rev-list", ...flags, tree, `^${parent}^{tree}`]);
  const missing = listing.match(/(?<=^\?)\w+$/gm);
  if (!missing) return;
  await store.withScratchFile(async (pack) => {
    const input = `${missing.join("\n")}\n`;
    await repo.run(["pack-objects", "--quiet", "--stdout"], { input, files: { output: pack } });
    await store.run(["index-pack", "--stdin"], { files: { input: pack } });
  });
}

function nestedRepositoryError(folder: string): Failure {
  return new UsageError(
    `${folder} is a git repository of its own, and cannot be taken along. Ignore it, or commit it as a submodule.`,
  );
}

async function commitWorkingTree(repo: Git, store: Store, parent: string): Promise<string> {
  const tree = await treeOfStatus(await withCommandGuard(repo), store, parent);
  if (tree === (await store.resolve(`${parent}^{tree}`))) return parent;
  const added = (await changedGitlinks(store, parent, tree)).find(({ isNew }) => isNew);
  if (added) throw nestedRepositoryError(added.path);
  return store.commit(tree, [parent], UNCOMMITTED, await identityOf(repo));
}

async function listTags(objects: Git, filter: string): Promise<Tag[]> {
  const format = ["--sort=-creatordate", `--count=${MAX_TAGS}`, "--format=%(objectname) %(refname)"];
  const lines = await objects.run(["for-each-ref", filter, ...format, "refs/tags"]);
  return Array.from(lines.matchAll(/^(\w+) (.+)$/gm), ([, id = "", ref = ""]) => ({ id, ref }));
}

/**
 * Copies the tags in the history of `commit`, since builds use `git describe`. The store must have `commit`,
 * with its history if `withHistory`.
 */
async function takeTags(repo: Git, store: Store, commit: string, withHistory: boolean): Promise<void> {
  const tags = await listTags(repo, `${withHistory ? "--merged" : "--points-at"}=${commit}`);
  if (tags.length === 0) return;
  // A tag that cannot be stored, such as v1/a after v1, is no reason to refuse a task.
  await store.attempt(["fetch", ...QUIET_FETCH, "--update-shallow", "--stdin", repo.folder], {
    input: tags.map(({ ref }) => `+${ref}:${ref}\n`).join(""),
    env: { GIT_ALLOW_PROTOCOL: "file" },
  });
}
