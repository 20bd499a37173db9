import type { Git } from "./git.ts";
import { ENGINE_IDENTITY, type Merged, mergeTrees } from "./merge.ts";
import type { Store } from "./store.ts";

/** The difference between two commits, related or not, applied to a third. */
export async function applyChange(repo: Git, from: string, to: string, onto: string): Promise<Merged> {
  return mergeTrees(repo, from, onto, await repo.commit(`${to}^{tree}`, [from], "Change", ENGINE_IDENTITY));
}

export interface Replayed {
  tip: string;
  /** The last of the old commits whose change `tip` holds: `to`, unless a conflict came first. */
  reached: string;
}

/**
 * Writes the commits after `from`, up to `to`, again on `onto`, with their authors and messages, and stops at a conflict.
 * A commit that has become empty is dropped. Where `to` did not grow straight out of `from`, nothing is written.
 */
export async function replay(
  store: Store,
  { from, to, onto }: { from: string; to: string; onto: string },
  apply: (
    ...sides: Parameters<typeof applyChange>
  ) => Promise<Pick<Merged, "tree" | "conflicts">> = applyChange,
): Promise<Replayed> {
  const format = ["--no-show-signature", "--date=raw", "--format=%H%n%P%n%an%n%ae%n%ad%n%B"];
  let [tip, reached] = [onto, from];
  for (const entry of await store.list([
    "log",
    "-z",
    "--reverse",
    "--first-parent",
    ...format,
    `${from}..${to}`,
  ])) {
    const [id = "", parents = "", name = "", email = "", date, ...message] = entry.split("\n");
    const [parent, ...merged] = parents.split(" ");
    if (parent !== reached) break;
    if (parent === tip) {
      tip = reached = id;
      continue;
    }
    const { tree, conflicts } = await apply(store, parent, id, tip);
    if (conflicts.length > 0) break;
    if (tree !== (await store.resolve(`${tip}^{tree}`)))
      tip = await store.commit(tree, [tip, ...merged], message.join("\n"), { name, email, date });
    reached = id;
  }
  return { tip, reached };
}
