import type { RecordReader } from "../warehouse/reader.ts";
import type { Row } from "../warehouse/tables.ts";
import type { Scope } from "../scope.ts";
import type { FileDiff } from "../../../services/git/diff.ts";
import type { Matcher } from "./match.ts";
import type { Commit } from "./objects.ts";

/** In `unattributed.path`: not even the commit's files could be listed. */
export const ANY_PATH = "";

/** Of many files with one content, or from one commit, a few say all that there is to say. */
const MAX_ROWS_COMPARED = 20;

/** Lines of a file that may be an agent's, and were not attributed. */
export interface Gap {
  reason: string;
  /** Whose work the file came with, where that is known. */
  work: { task: string; session: string; origin: string } | null;
}

type Changed = Pick<FileDiff, "path" | "previous" | "blob">;

export function gapOf({ reason, task, session, commit_id }: Row<"unattributed">): Gap {
  return { reason, work: { task, session, origin: commit_id } };
}

/** By path, those files of a rewritten commit that may bring in work whose lines are not on record. */
export async function gapsIn(
  scope: Scope<RecordReader>,
  commit: Commit,
  matcher: Matcher,
  files: Changed[],
): Promise<Map<string, Gap>> {
  const paths = [ANY_PATH, ...files.flatMap(({ path, previous }) => [path, previous])];
  const byPath = grouped(await scope.records.among("unattributed", "path", paths), "path");
  const blobs = files.flatMap(({ blob }) => (isDeleted(blob) ? [] : [blob]));
  const byBlob = grouped(await scope.records.among("unattributed", "blob", blobs), "blob");

  const arrivals = new Map<string, boolean[]>();
  /** Once the work has come in, a later change to its file is someone else's. */
  async function hasArrived({ commit_id, task, path, blob }: Row<"unattributed">): Promise<boolean> {
    const [parent] = commit.parents;
    const known = arrivals.get(commit_id) ?? [];
    if (known.length >= MAX_ROWS_COMPARED) return known.every(Boolean);
    const since = (await scope.records.get("tasks", task))?.created_at ?? "";
    const log = [
      "--literal-pathspecs",
      "log",
      "-1",
      "--format=%H",
      `--since=${since}`,
      `--find-object=${blob}`,
    ];
    const isThere = Boolean(parent && (await scope.git.ask([...log, parent, "--", path])));
    arrivals.set(commit_id, [...known, isThere]);
    return isThere;
  }

  async function gapIn({ path, previous, blob }: Changed): Promise<Gap | null> {
    let doubt: Gap | null = null;
    const rows = [path, previous, ANY_PATH].flatMap((name) => byPath.get(name) ?? []);
    for (const row of [...rows, ...(byBlob.get(blob) ?? [])]) {
      if (await matcher.isNamed(row.task)) return gapOf(row);
      if (row.path === ANY_PATH || isDeleted(row.blob) || !(await matcher.mayCarry(row.task))) continue;
      if (await hasArrived(row)) continue;
      if (row.blob === blob) return gapOf(row);
      doubt = { reason: row.reason, work: null };
    }
    return doubt;
  }

  const gaps = new Map<string, Gap>();
  for (const file of files) {
    const gap = await gapIn(file);
    if (gap) gaps.set(file.path, gap);
  }
  return gaps;
}

/** git gives such a file an id of zeros. */
function isDeleted(blob: string): boolean {
  return !/[^0]/.test(blob);
}

function grouped(rows: Row<"unattributed">[], by: "path" | "blob"): Map<string, Row<"unattributed">[]> {
  const groups = new Map<string, Row<"unattributed">[]>();
  for (const row of rows) {
    const group = groups.get(row[by]) ?? [];
    groups.set(row[by], group);
    if (by === "path" || group.length < MAX_ROWS_COMPARED) group.push(row);
  }
  return groups;
}
