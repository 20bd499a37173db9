// Takes files and hunks out of a tree, and out of the commits that led to it.
import { changesBetween, entriesOf, type Entry, readLog, treeWith } from "./commits.ts";
import { applyChange } from "./merge.ts";
import type { Store } from "./store.ts";

/** A drop as three commits: the files as they were, then without the hunks, then without the whole files too. */
export interface Removal {
  from: string;
  withoutHunks: string;
  to: string;
}

/** By path as bytes. */
type Versions = Map<string, Entry>;

export class Stripper {
  private constructor(
    private readonly store: Store,
    private readonly removal: Removal,
    private readonly whole: string[],
    private readonly partial: string[],
  ) {}

  static async of(store: Store, removal: Removal): Promise<Stripper> {
    const paths = async (from: string, to: string): Promise<string[]> =>
      (await changesBetween(store, from, to)).map(({ path }) => path);
    const { from, withoutHunks, to } = removal;
    return new Stripper(store, removal, await paths(withoutHunks, to), await paths(from, withoutHunks));
  }

  /** The files of `commit`, with those that go whole as they are in `base`. Null if a hunk no longer comes out cleanly. */
  async tree(commit: string, base: string): Promise<string | null> {
    const { tree, conflicts } = await this.withoutHunks(commit);
    if (conflicts.size > 0) return null;
    const original = await this.versionsIn(base);
    return this.treeWith(tree, this.whole, (path) => original.get(path));
  }

  /**
   * Rewrites the commits that `tips` have and `fixed` lack, so that none adds what is dropped. A commit that holds
   * nothing else goes. Returns each commit's new id.
   */
  async history(tips: string[], fixed: string[]): Promise<(commit: string) => string> {
    const { store } = this;
    const rewritten = new Map<string, string>();
    const latest = (commit: string): string => rewritten.get(commit) ?? commit;
    const log = await readLog(store, ["--topo-order", "--ignore-missing", ...tips, "--not", ...fixed]);
    for (const { id, tree: old, parents: before, message, author } of log) {
      const parents = [...new Set(before.map(latest))];
      const tree = await this.commitTree(id, before, latest);
      if (tree === old && before.every((parent) => latest(parent) === parent)) continue;
      const [only, ...others] = parents;
      const isEmpty = only !== undefined && others.length === 0 && tree === (await store.treeOf(only));
      rewritten.set(id, isEmpty ? only : await store.commit(tree, parents, message, author));
    }
    return latest;
  }

  /** A commit's own change to a dropped file is left out, or for a hunk merged away where that is clean. */
  private async commitTree(id: string, parents: string[], latest: (id: string) => string): Promise<string> {
    const [own, before, after, merged] = await Promise.all([
      this.versionsIn(id),
      Promise.all(parents.map((parent) => this.versionsIn(parent))),
      Promise.all(parents.map((parent) => this.versionsIn(latest(parent)))),
      this.withoutHunks(id),
    ]);
    const clean = this.partial.length > 0 ? await this.versionsIn(merged.tree) : undefined;
    const whole = new Set(this.whole);
    return this.treeWith(id, [...this.whole, ...this.partial], (path) => {
      const [blob, mode] = [own.get(path)?.blob, own.get(path)?.mode];
      const source = before.findIndex(
        (each) => each.get(path)?.blob === blob && each.get(path)?.mode === mode,
      );
      const isMerged = source < 0 && !whole.has(path) && !merged.conflicts.has(path);
      // A merge's last parent is the branch that was merged in.
      return (isMerged ? clean : after.at(source))?.get(path);
    });
  }

  private async withoutHunks(commit: string): Promise<{ tree: string; conflicts: Set<string> }> {
    const { from, withoutHunks } = this.removal;
    if (this.partial.length === 0) return { tree: commit, conflicts: new Set() };
    const { tree, conflictsAsBytes } = await applyChange(this.store, from, withoutHunks, commit);
    return { tree, conflicts: new Set(conflictsAsBytes) };
  }

  private async versionsIn(tree: string): Promise<Versions> {
    return new Map((await entriesOf(this.store, tree)).map((entry) => [entry.path, entry]));
  }

  private treeWith(
    tree: string,
    paths: string[],
    version: (path: string) => Entry | undefined,
  ): Promise<string> {
    const missing = { mode: "0", blob: "0".repeat(tree.length) };
    return treeWith(
      this.store,
      tree,
      paths.map((path) => version(path) ?? { path, ...missing }),
    );
  }
}
