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
  const { tree, conflicts } = await applyChange(store, from, to, onto);
  if (conflicts.length === 0) return { tree, overruled: [] };
  let input = "";
  for (const file of conflicts) {
    const [before, theirs, ours] = await Promise.all(
      [from, to, onto].map((side) => entryOf(store, side, file)),
    );
    const merged = before && theirs && ours && (await mergeLines(store, [ours, before, theirs]));
    input += `${theirs?.mode ?? NO_MODE} ${merged ?? theirs?.id ?? "0".repeat(tree.length)}\t${file}\0`;
  }
  return store.withScratchFile(async (index) => {
    const env = { GIT_INDEX_FILE: index };
    await store.run(["read-tree", tree], { env });
    await store.run(["update-index", "-z", "--index-info"], { input, env });
    return { tree: await store.run(["write-tree"], { env }), overruled: conflicts };
  });
}

interface Entry {
  mode: string;
  id: string;
}

async function entryOf(store: Store, commit: string, file: string): Promise<Entry | undefined> {
  const [mode = "", type, id = ""] = (
    await store.run(["--literal-pathspecs", "ls-tree", commit, "--", file])
  ).split(/\s/);
  return type === "blob" || type === "commit" ? { mode, id } : undefined;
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
