import { Failure } from "../../../protocol/failure.ts";
import type { Git } from "../../services/git/git.ts";

// What many pairs of commits change, from one git process.

/** Each is `COMMIT PARENT`, or a commit alone. */
type Pairs = string[];

/** Patches are taken apart on the engine's thread. */
const MAX_PATCH_BYTES = 2 * 2 ** 20;

export async function changedFilesOf(git: Git, pairs: Pairs): Promise<string[][]> {
  const diffs = (await diffsOf(git, pairs, ["--raw"])) ?? [];
  return diffs.map((lines) => lines.flatMap((line) => /^:[^\t]*\t(.*)$/s.exec(line)?.[1] ?? []));
}

/** Without the lines that only move. Null when there are too many. */
export async function addedLinesOf(git: Git, pairs: Pairs): Promise<Set<string>[] | null> {
  const diffs = await diffsOf(git, pairs, ["--patch", "--unified=0"], { enough: MAX_PATCH_BYTES });
  if (!diffs) return null;
  return diffs.map((lines) => {
    const marked = (mark: string): string[] =>
      lines
        .filter((line) => line.startsWith(mark) && !/^(\+\+\+|---) /.test(line))
        .map((line) => line.slice(1));
    const removed = new Set(marked("-"));
    return new Set(marked("+").filter((line) => !removed.has(line)));
  });
}

async function diffsOf(
  git: Git,
  pairs: Pairs,
  format: string[],
  limit?: { enough: number },
): Promise<string[][] | null> {
  if (pairs.length === 0) return [];
  // git repeats a line that names no object, and that parts the answers.
  const input = pairs.map((pair) => `${pair}\n=\n`).join("");
  const args = ["diff-tree", "--stdin", "-r", "--root", "--no-renames", "--no-commit-id", ...format];
  const { exitCode, stdout, stderr } = await git.attempt(args, { input, encoding: "latin1", ...limit });
  if (stdout.length > (limit?.enough ?? Infinity)) return null;
  if (exitCode !== 0) throw new Failure("failed", `git diff-tree failed in ${git.folder}: ${stderr}`);
  return stdout.split(/(?<![^\n])=(?![^\n])/, pairs.length).map((diff) => diff.split("\n"));
}
