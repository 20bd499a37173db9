import { lstatSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../protocol/failure.ts";
import type { Base } from "../../protocol/values.ts";
import { identityOf } from "./checkout.ts";
import type { Git } from "./git.ts";
import { mergeTrees } from "./merge.ts";
import { originOf } from "./origin.ts";
import { signed } from "./sign.ts";
import { copyCommit, type Store } from "./store.ts";

export interface Landing {
  alias: string;
  base: Base;
  commit: string;
  title: string;
  branch: string;
  squash: boolean;
  message: string | undefined;
  /** A commit of the person's that the work has already merged. */
  merging: string | null;
  /** The person's, since signing needs their agent. */
  env: Record<string, string>;
  /** What an earlier landing took, and the commit that it made of that. */
  earlier: { work: string; as: string } | null;
}

/** The commit that the person's branch would move to, made without touching their files. Null when there is nothing new. */
export async function prepareLanding(
  store: Store,
  repo: Git,
  head: string | null,
  landing: Landing,
): Promise<string | null> {
  const { base, commit, earlier, env } = landing;
  await copyCommit(store, repo, commit);
  if (head !== null && (await repo.isAncestor(commit, head))) return null;
  const target = await combine(repo, head, await startOfNewWork(repo, head, landing), landing);
  const origin = originOf(base);
  const landedBefore =
    head !== null && earlier && (await repo.isAncestor(earlier.as, head))
      ? [[earlier.work, earlier.as] as const]
      : [];
  const known = head === null ? [] : [head, origin, ...landedBefore.map(([work]) => work)];
  return target && signed(repo, env, target, known, new Map(landedBefore));
}

async function combine(
  repo: Git,
  head: string | null,
  from: string,
  landing: Landing,
): Promise<string | null> {
  const { alias, commit, squash, title, branch, message } = landing;
  const straight = head === null || (await repo.isAncestor(head, commit));
  if (straight && !squash && message === undefined) return commit;

  const { tree, conflicts } =
    head === null || head === from
      ? { tree: await repo.run(["rev-parse", `${commit}^{tree}`]), conflicts: [] }
      : await mergeTrees(repo, from, head, commit);
  if (conflicts.length > 0) {
    throw new Failure(
      "failed",
      `The work conflicts with your branch in ${conflicts.join(", ")}. Nothing was changed. To have the agent resolve it: pitwall land ${alias} --resolve`,
    );
  }
  if (head !== null && tree === (await repo.resolve(`${head}^{tree}`))) return null;
  const parents = head === null ? [] : [head];
  const identity = await identityOf(repo);
  if (!squash)
    return repo.commit(tree, [...parents, commit], message ?? `Merge ${branch}\n\n${title}`, identity);
  const log = await repo.run([
    "log",
    "--no-show-signature",
    "--reverse",
    "--format=%(trailers:only,unfold)",
    commit,
    "--not",
    from,
    landing.base.commit,
  ]);
  const trailers = new Set(log.split("\n").filter(Boolean));
  return repo.commit(tree, parents, `${(message ?? title).trim()}\n\n${[...trailers].join("\n")}`, identity);
}

/** The commit after which the task's work is new to the person's branch. */
export async function startOfNewWork(
  repo: Git,
  head: string | null,
  { base, earlier, merging, squash }: Landing,
): Promise<string> {
  const mergedSince = merging !== null && !(earlier && (await repo.isAncestor(merging, earlier.work)));
  if (head !== null && mergedSince && (await repo.isAncestor(merging, head))) return merging;
  if (head !== null && earlier && (await repo.isAncestor(earlier.as, head))) return earlier.work;
  const origin = originOf(base);
  const isEmpty = (await repo.run(["ls-tree", origin])) === "";
  if (squash || isEmpty || head === null || (await repo.isAncestor(origin, head))) return origin;
  throw new Failure(
    "failed",
    `The task began on ${(base.follows === undefined ? base.branch : "other work") ?? "a detached HEAD"}, at a commit that this branch does not have, so a merge would bring other commits along. Switch to that branch, bring it up to date, or take only the task's changes with --squash.`,
  );
}

/** Moves the current branch and the files to `target`, or changes nothing if uncommitted work is in the way. */
export async function moveCheckout(
  store: Store,
  repo: Git,
  head: string | null,
  target: string,
  base?: Base,
): Promise<void> {
  const from = head ?? (await repo.run(["mktree"]));
  await protectIgnoredFiles(repo, from, target);
  const advance = async (env: Record<string, string>, flags: string[]): Promise<void> => {
    const start = base?.includesUncommitted
      ? await absorbIncluded(store, repo, from, base.commit, env)
      : from;
    await repo.attempt(["update-index", "-q", "--refresh"], { env });
    const { exitCode, stderr } = await repo.attempt(["read-tree", "-m", "-u", ...flags, start, target], {
      env,
    });
    if (exitCode === 0) return;
    if (stderr.includes("index.lock"))
      throw new Failure(
        "failed",
        `Another git command is at work in ${repo.folder}, or left index.lock behind. Nothing was changed.`,
      );
    const obstacle = /'(.+)'/.exec(stderr)?.[1] ?? stderr;
    throw new Failure(
      "failed",
      `Your uncommitted changes are in the way (${obstacle}). Nothing was changed. Commit or stash them, then land again.`,
    );
  };
  await store.withScratchFile(async (index) => {
    const realIndex = path.resolve(repo.folder, await repo.run(["rev-parse", "--git-path", "index"]));
    // A new repository has no index yet.
    await copyFile(realIndex, index).catch(() => undefined);
    await advance({ GIT_INDEX_FILE: index }, ["--dry-run"]);
  });
  await advance({}, []);
  await repo.run(["update-ref", "-m", "pitwall: land", "HEAD", target, head ?? ""]);
}

/** git overwrites an ignored file without a word, and it may be the person's only copy of their `.env`. */
async function protectIgnoredFiles(repo: Git, from: string, target: string): Promise<void> {
  const added = await repo.list(["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", from, target]);
  const occupied = new Set(added.flatMap((file) => firstOccupied(repo.folder, file) ?? []));
  if (occupied.size === 0) return;
  const [ignored] = await repo.list([
    "--literal-pathspecs",
    "ls-files",
    "-z",
    "--others",
    "--ignored",
    "--exclude-standard",
    "--",
    ...occupied,
  ]);
  if (ignored)
    throw new Failure(
      "failed",
      `Your ignored file ${ignored} is in the way. Nothing was changed. Move it aside, then land again.`,
    );
}

/** What stands where `file`, or a folder above it, would go. */
function firstOccupied(root: string, file: string): string | undefined {
  const parts = file.split("/");
  for (let depth = 1; depth <= parts.length; depth++) {
    const prefix = parts.slice(0, depth).join("/");
    const found = lstatSync(path.join(root, prefix), { throwIfNoEntry: false });
    if (!found) return undefined;
    if (prefix === file || !found.isDirectory()) return prefix;
  }
  return undefined;
}

/**
 * Uncommitted changes that the task took along come back as part of its commits, so those that
 * are still the same are not in the way. Stages them, and returns `from` with them applied.
 */
async function absorbIncluded(
  store: Store,
  repo: Git,
  from: string,
  included: string,
  env: Record<string, string>,
): Promise<string> {
  const files = await repo.changedFiles(`${included}^`, included);
  const treeWith = (start: string, paths: string[]): Promise<string> =>
    store.withScratchFile(async (index) => {
      const scratch = { GIT_INDEX_FILE: index };
      await repo.run(["read-tree", start], { env: scratch });
      await stage(repo, paths, scratch);
      return repo.run(["write-tree"], { env: scratch });
    });
  const changedSince = new Set(await repo.changedFiles(included, await treeWith(included, files)));
  const same = files.filter((file) => !changedSince.has(file));
  await stage(repo, same, env);
  return treeWith(from, same);
}

async function stage(repo: Git, files: string[], env: Record<string, string>): Promise<void> {
  const input = files.map((file) => `${file}\0`).join("");
  await repo.run(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"], { input, env });
}
