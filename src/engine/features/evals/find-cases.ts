// Finds the project's file of cases, for a client that names none.
import { createReadStream, statSync } from "node:fs";
import path from "node:path";
import { text } from "node:stream/consumers";
import { type CaseLine, MAX_CASES_MEGABYTES, parseCases } from "../../../protocol/eval-cases.ts";
import type { EvalRun } from "../../../protocol/evals.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { readTextFile } from "../../base/encoding.ts";
import { Git } from "../../services/git/git.ts";

const BYTES_SNIFFED = 256 * 1024;
const FILES_SNIFFED = 100;

/** `named`, or else the file of the latest run, or else the checkout's newest file of cases, such as `eval make` leaves. */
export async function findCases(
  root: string,
  runs: EvalRun[],
  named?: string,
): Promise<{ file: string; cases: CaseLine[] } | null> {
  const file = named === undefined ? await likeliestFile(root, runs) : path.resolve(root, named);
  if (file === null) return null;
  if (changedAt(file) === null)
    throw new UsageError(`There is no file ${file}. To make one: pitwall eval make --out ${file}`);
  return { file, cases: parseCases(file, readTextFile(file, MAX_CASES_MEGABYTES)) };
}

async function likeliestFile(root: string, runs: EvalRun[]): Promise<string | null> {
  const used = runs.filter((run) => run.root === root).map(({ file }) => file);
  const names = await new Git(root).list(["ls-files", "-z", "-co", "--exclude-standard", "*.jsonl"]);
  const newest = names
    .map((name) => path.join(root, name))
    .map((file) => ({ file, at: changedAt(file) ?? 0 }))
    .sort((a, b) => b.at - a.at)
    .slice(0, FILES_SNIFFED);
  for (const file of new Set([...used.reverse(), ...newest.map((each) => each.file)]))
    if (await startsWithOwnCase(file)) return file;
  return null;
}

/** Null for anything but a plain file. */
function changedAt(file: string): number | null {
  const stats = statSync(file, { throwIfNoEntry: false });
  return stats?.isFile() ? stats.mtimeMs : null;
}

/** SWE-bench's instances say nothing of this project. */
async function startsWithOwnCase(file: string): Promise<boolean> {
  if (changedAt(file) === null) return false;
  try {
    const [first = ""] = (await text(createReadStream(file, { end: BYTES_SNIFFED }))).trimStart().split("\n");
    return parseCases(file, first).some((line) => "commit" in line.case);
  } catch {
    return false;
  }
}
