import { z } from "zod";

// A task's changes file by file, so that a client loads only the patches that it shows.

export const MAX_PATCHES = 200;

const task = z.string();
const objectId = z.hex().min(40);
const path = z
  .string()
  .min(1)
  .max(4096)
  .regex(/^[^\0]+$/);

export const DIFF_COMMANDS = {
  /** With `sinceLast`, only what has changed since the person's last look. */
  "diff.files": z.object({ task, sinceLast: z.boolean().optional() }),
  /** The patches of some of the files that `diff.files` has listed. */
  "diff.patches": z.object({
    task,
    base: objectId,
    commit: objectId,
    files: z.array(z.object({ path, previous: path.nullable() })).max(MAX_PATCHES),
  }),
};

export interface FileStat {
  path: string;
  /** Where a renamed file was before. */
  previous: string | null;
  status: "added" | "deleted" | "modified" | "renamed";
  /** In lines. Both are 0 for a binary or large file. */
  added: number;
  removed: number;
  binary: boolean;
  /** Too large for git to compare. */
  large: boolean;
  /** Why nobody is likely to have written it by hand. */
  generated: "lock file" | "minified" | "vendored" | "generated" | null;
  /** The id of its content, and its mode. Zeros for a deleted file. */
  blob: string;
  mode: string;
  previousMode: string;
}

export interface DiffResults {
  /** Folder by folder, and generated files last. */
  "diff.files": { task: string; base: string; commit: string; files: FileStat[] };
  /** In the order of `files`. Null for one that is too large for a screen, alone or together with the others. */
  "diff.patches": (string | null)[];
}
