// Merges and rebases in memory, with no working tree.
import { writeFile } from "node:fs/promises";
import { Failure } from "../../../protocol/failure.ts";
import { entriesOf, type Entry, isFile, readLog, treeWith } from "./commits.ts";
import { asUtf8, ENGINE_IDENTITY, type Git } from "./git.ts";
import { mergeInSparseCheckout } from "./merge-fallback.ts";
import { Store } from "./store.ts";

/** git's exit code for an option that it does not know. */
const BAD_USAGE = 129;
/** The mode that removes a path from an index. */
const NO_MODE = "0";

export interface Merged {
  /** Files with a conflict hold git's markers. */
  tree: string;
  conflicts: string[];
  /** The same files, as `Git.listBytes` would give them. */
  conflictsAsBytes: string[];
  /** By path as bytes: the base's version, ours and theirs, where each exists. */
  versions: Map<string, (Entry | undefined)[]>;
}

/** What changed from `from` to `theirs`, applied to `ours`, in memory. `from` must be an ancestor of `theirs`. */
export async function mergeTrees(repo: Git, from: string, ours: string, theirs: string): Promise<Merged> {
  // Committing our tree on `from` makes that the merge base. `--merge-base` would need git 2.40.
  const oursOnBase = await repo.commit(`${ours}^{tree}`, [from], "Merging", ENGINE_IDENTITY);
  const tried = await repo.attempt(
    ["merge-tree", "--write-tree", "--no-messages", "-z", oursOnBase, theirs],
    // Renormalizing reads the merged files' attributes, by which an agent could pick one of the person's filters.
    { encoding: "latin1", config: repo instanceof Store ? { "merge.renormalize": "false" } : {} },
  );
  const { exitCode, stdout, stderr } =
    tried.exitCode === BAD_USAGE ? await mergeInSparseCheckout(repo, oursOnBase, theirs) : tried;
  const [tree, ...stages] = stdout.split("\0").filter(Boolean);
  if (tree === undefined || (exitCode !== 0 && exitCode !== 1))
    throw new Failure(`git could not merge in ${repo.folder}: ${stderr}`);
  const versions: Merged["versions"] = new Map();
  for (const line of stages) {
    const [, mode = "", blob = "", stage, path = ""] = /^(\d+) (\w+) (\d)\t(.*)$/s.exec(line) ?? [];
    const found = versions.get(path) ?? [undefined, undefined, undefined];
    found[Number(stage) - 1] = { path, mode, blob };
    versions.set(path, found);
  }
  const conflicts = [...versions.keys()];
  return { tree, conflicts: conflicts.map(asUtf8), conflictsAsBytes: conflicts, versions };
}

/** The difference between two commits, related or not, applied to a third. */
export async function applyChange(repo: Git, from: string, to: string, onto: string): Promise<Merged> {
  return mergeTrees(repo, from, onto, await repo.commit(`${to}^{tree}`, [from], "Change", ENGINE_IDENTITY));
}

/**
 * Rebases the commits of `from..to` onto `onto`, keeping authors and messages, and stops at a conflict. Commits
 * that become empty are dropped. Does nothing unless `from` is a first-parent ancestor of `to`. `reached` is the
 * last original commit that was replayed.
 */
export async function replay(
  store: Store,
  { from, to, onto }: { from: string; to: string; onto: string },
  apply: (
    ...sides: Parameters<typeof applyChange>
  ) => Promise<Pick<Merged, "tree" | "conflicts">> = applyChange,
): Promise<{ tip: string; reached: string }> {
  let [tip, reached] = [onto, from];
  for (const { id, parents, author, message } of await readLog(store, ["--first-parent", `${from}..${to}`])) {
    const [parent, ...merged] = parents;
    if (parent !== reached) break;
    if (parent === tip) {
      tip = reached = id;
      continue;
    }
    const { tree, conflicts } = await apply(store, parent, id, tip);
    if (conflicts.length > 0) break;
    if (tree !== (await store.resolve(`${tip}^{tree}`)))
      tip = await store.commit(tree, [tip, ...merged], message, author);
    reached = id;
  }
  return { tip, reached };
}

/** Like `applyChange`, but the change wins every conflict. `overruled` lists those files. */
export async function forceChange(
  store: Store,
  from: string,
  to: string,
  onto: string,
): Promise<{ tree: string; overruled: string[]; merged: Merged }> {
  const merged = await applyChange(store, from, to, onto);
  const { tree, conflicts, conflictsAsBytes } = merged;
  if (conflicts.length === 0) return { tree, overruled: [], merged };
  const sides = await Promise.all(
    [from, to, onto].map(
      async (side) => new Map((await entriesOf(store, side)).map((entry) => [entry.path, entry])),
    ),
  );
  const entries: Entry[] = [];
  for (const path of conflictsAsBytes) {
    const [before, theirs, ours] = sides.map((side) => side.get(path));
    const lines = before && theirs && ours && (await mergeLines(store, [ours, before, theirs]));
    const blob = lines ?? theirs?.blob ?? "0".repeat(tree.length);
    entries.push({ path, mode: theirs?.mode ?? NO_MODE, blob });
  }
  return { tree: await treeWith(store, tree, entries), overruled: conflicts, merged };
}

/** Merges ours, base and theirs by line, with theirs winning conflicts. Undefined unless all are text files. */
async function mergeLines(store: Store, sides: Entry[], files: string[] = []): Promise<string | undefined> {
  const [side, ...rest] = sides;
  if (!side) {
    const { exitCode } = await store.attempt(["merge-file", "--theirs", ...files]);
    return exitCode === 0 ? store.run(["hash-object", "-w", "--no-filters", files[0] ?? ""]) : undefined;
  }
  if (!isFile(side)) return undefined;
  return store.withScratchFile(async (file) => {
    const { stdout } = await store.attempt(["cat-file", "blob", side.blob], { encoding: "latin1" });
    await writeFile(file, stdout, "latin1");
    return mergeLines(store, rest, [...files, file]);
  });
}
