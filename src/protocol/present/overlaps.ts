import type { Comparison, Diffstat } from "../overlaps.ts";
import { plural, someOf } from "../text.ts";

// Overlaps and conflicts in words. File names are raw text: pass them through `printable`.

const FILES_NAMED = 3;
const TASKS_NAMED = 3;
const MAX_LINES = 8;

type Overlaps = Pick<Comparison, "overlaps" | "conflicts">;

/** Such as "3 files +40 -2". */
export function diffstatLabel({ files, added, removed }: Diffstat): string {
  return `${plural(files, "file")} +${added} -${removed}`;
}

/** The worst of it, for a list or a pane: "conflicts with main, t2", or else "overlaps t3". */
export function overlapLabel({ overlaps, conflicts }: Overlaps): string | null {
  const against = new Set(conflicts.map((conflict) => conflict.with));
  if (against.size > 0) return `conflicts with ${someOf([...against], TASKS_NAMED)}`;
  const tasks = overlaps.map(({ task }) => task);
  return tasks.length > 0 ? `overlaps ${someOf(tasks, TASKS_NAMED)}` : null;
}

/** Such as "with t2 in src/app.py", one for each. */
export function conflictLines({ conflicts }: Overlaps): string[] {
  return firstLines(conflicts.map((conflict) => `with ${conflict.with} in ${fileNames(conflict)}`));
}

/** Such as "t3 also changes README.md, and merges cleanly", for each overlap that is not a conflict. */
export function overlapLines({ overlaps }: Overlaps): string[] {
  return firstLines(
    overlaps
      .filter(({ conflicts }) => !conflicts)
      .map((overlap) => {
        const verdict = overlap.conflicts === null ? "; no merge was tried yet" : ", and merges cleanly";
        return `${overlap.task} also changes ${fileNames(overlap)}${verdict}`;
      }),
  );
}

function fileNames({ files, moreFiles = 0 }: { files: string[]; moreFiles?: number }): string {
  const more = files.length + moreFiles - FILES_NAMED;
  return files.slice(0, FILES_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

function firstLines(lines: string[]): string[] {
  if (lines.length <= MAX_LINES) return lines;
  return [...lines.slice(0, MAX_LINES - 1), `and ${lines.length - MAX_LINES + 1} more tasks`];
}
