// One file's change, hunk by hunk. Text is Latin-1 here, which keeps every byte.
import type { Entry } from "./commits.ts";
import { asUtf8, type Git } from "./git.ts";
import { MAX_FILE_BYTES, WITHOUT_LARGE_FILES } from "./patch.ts";
import type { Store } from "./store.ts";

/** `git diff` reads the person's config, and must cut hunks as `diff-tree` does. */
const PLAIN_DIFF = ["--no-ext-diff", "--no-color", "--diff-algorithm=myers", "--inter-hunk-context=0"];
const RAW_ENTRY = /:(\d+) (\d+) (\w+) (\w+) (?:R\d+\0([^\0]+)|\w)\0([^\0]+)\0/g;
const HUNK_HEADER = /\n@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/g;

export interface FileChange {
  /** Its names after and before, as UTF-8. They differ for a rename. */
  path: string;
  previous: string;
  /** Where the file is missing, the mode is 000000. */
  old: Entry;
  new: Entry;
}

/** Indexes of lines, as for `slice`. */
type Range = [start: number, end: number];

export interface Hunk {
  old: Range;
  new: Range;
}

export async function fileChanges(git: Git, from: string, to: string): Promise<FileChange[]> {
  const args = ["diff-tree", "-r", "-z", "--find-renames", "--ignore-submodules=none", from, to];
  return Array.from(
    (await git.run([...WITHOUT_LARGE_FILES, ...args], { encoding: "latin1" })).matchAll(RAW_ENTRY),
    ([, oldMode = "", mode = "", oldBlob = "", blob = "", renamed, path = ""]) => ({
      path: asUtf8(path),
      previous: asUtf8(renamed ?? path),
      old: { path: renamed ?? path, mode: oldMode, blob: oldBlob },
      new: { path, mode, blob },
    }),
  );
}

/** Between two blobs. None if they are binary. */
export async function hunksBetween(store: Store, from: string, to: string, context: number): Promise<Hunk[]> {
  const args = [...WITHOUT_LARGE_FILES, "diff", ...PLAIN_DIFF, `-U${context}`, from, to];
  const range = (start = "", count = "1"): Range => {
    // An empty range is named by the line before it.
    const first = count === "0" ? Number(start) : Number(start) - 1;
    return [first, first + Number(count)];
  };
  return Array.from(
    (await store.run(args, { encoding: "latin1" })).matchAll(HUNK_HEADER),
    ([, oldStart, oldCount, start, count]) => ({ old: range(oldStart, oldCount), new: range(start, count) }),
  );
}

/** A blob's lines, each with its line end. Null unless it is text of a size that git compares. */
export async function linesOf(store: Store, blob: string): Promise<string[] | null> {
  const options = { encoding: "latin1", enough: MAX_FILE_BYTES } as const;
  const { exitCode, stdout } = await store.attempt(["cat-file", "blob", blob], options);
  if (exitCode !== 0 || stdout.length > MAX_FILE_BYTES || stdout.slice(0, 8000).includes("\0")) return null;
  return stdout === "" ? [] : stdout.split(/(?<=\n)/);
}

export function holdsLine([start, end]: Range, line: number): boolean {
  return start < line && line <= end;
}

/** Where a line of the old blob is in the new one, given hunks without context. If it is gone, where it was. */
export function followLine(hunks: Hunk[], line: number): { line: number; isGone: boolean } {
  const hunk = hunks.findLast(({ old: [start] }) => start < line);
  if (!hunk) return { line, isGone: false };
  if (!holdsLine(hunk.old, line)) return { line: line + hunk.new[1] - hunk.old[1], isGone: false };
  return { line: Math.max(1, Math.min(hunk.new[0] + line - hunk.old[0], hunk.new[1])), isGone: true };
}
