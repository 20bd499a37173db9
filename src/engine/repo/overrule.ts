import { writeFile } from "node:fs/promises";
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
): Promise<{ tree: string; overruled: string[] }> {
  const { tree, conflicts, conflictsAsBytes } = await applyChange(store, from, to, onto);
  if (conflicts.length === 0) return { tree, overruled: [] };
  const sides = await Promise.all([from, to, onto].map((side) => entriesOf(store, side)));
  const entries: string[] = [];
  for (const file of conflictsAsBytes) {
    const [before, theirs, ours] = sides.map((side) => side.get(file));
    const merged = before && theirs && ours && (await mergeLines(store, [ours, before, theirs]));
    entries.push(`${theirs?.mode ?? NO_MODE} ${merged ?? theirs?.id ?? "0".repeat(tree.length)}\t${file}`);
  }
  return store.withScratchFile(async (index) => {
    const env = { GIT_INDEX_FILE: index };
    await store.run(["read-tree", tree], { env });
    await store.feed(["update-index", "-z", "--index-info"], entries, { env });
    return { tree: await store.run(["write-tree"], { env }), overruled: conflicts };
  });
}

interface Entry {
  mode: string;
  id: string;
}

async function entriesOf(store: Store, commit: string): Promise<Map<string, Entry>> {
  const lines = await store.listBytes(["ls-tree", "-r", "-z", commit]);
  return new Map(
    lines.map((line) => {
      const [, mode = "", id = "", file = ""] = /^(\d+) \w+ (\w+)\t(.*)$/s.exec(line) ?? [];
      return [file, { mode, id }];
    }),
  );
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
    const { stdout } = await store.attempt(["cat-file", "blob", side.id], { encoding: "latin1" });
    await writeFile(file, stdout, "latin1");
    return mergeLines(store, rest, [...files, file]);
  });
}
