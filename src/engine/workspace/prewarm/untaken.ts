import { lstatSync, readFileSync } from "node:fs";
import path from "node:path";

/** A task moves the clone off this branch before its agent starts, so one that is still on it holds no work. */
export const AHEAD_BRANCH = "pitwall-ahead";

export const SEED_PREFIX = "seed-";

const HEAD = `ref: refs/heads/${AHEAD_BRANCH}\n`;

/** Passes in a workspace that no task has taken. */
export const IS_UNTAKEN = `[[ -f .git/HEAD && $(< .git/HEAD) == "${HEAD.trim()}" ]]`;

/** The same, for a folder of this machine. An agent may have put anything in the file's place. */
export function isUntaken(folder: string): boolean {
  if (path.basename(folder).startsWith(SEED_PREFIX)) return true;
  try {
    const file = path.join(folder, ".git", "HEAD");
    const stats = lstatSync(file);
    return stats.isFile() && stats.size === HEAD.length && readFileSync(file, "utf8") === HEAD;
  } catch {
    return false;
  }
}
