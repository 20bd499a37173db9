import { writeFile } from "node:fs/promises";
import { type Entry, entriesOf, treeWith } from "./commits.ts";
import type { Merged } from "./merge.ts";
import { applyChange } from "./replay.ts";
import type { Store } from "./store.ts";

/** git's way to take a path out of an index. */
const NO_MODE = "0";

/** Like `applyChange`, but where the two sides disagree the change wins. `overruled` names those files. */
export async function overrule(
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
    entries.push({
      path,
      mode: theirs?.mode ?? NO_MODE,
      blob: lines ?? theirs?.blob ?? "0".repeat(tree.length),
    });
  }
  return { tree: await treeWith(store, tree, entries), overruled: conflicts, merged };
}

/** The blob with both sides' lines, and the last side's where they clash. Undefined for what is not text. */
async function mergeLines(store: Store, sides: Entry[], files: string[] = []): Promise<string | undefined> {
  const [side, ...rest] = sides;
  if (!side) {
    const { exitCode } = await store.attempt(["merge-file", "--theirs", ...files]);
    return exitCode === 0 ? store.run(["hash-object", "-w", "--no-filters", files[0] ?? ""]) : undefined;
  }
  if (!side.mode.startsWith("100")) return undefined;
  return store.withScratchFile(async (file) => {
    const { stdout } = await store.attempt(["cat-file", "blob", side.blob], { encoding: "latin1" });
    await writeFile(file, stdout, "latin1");
    return mergeLines(store, rest, [...files, file]);
  });
}
