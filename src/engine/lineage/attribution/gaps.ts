import type { RecordReader } from "../warehouse/reader.ts";
import type { Row } from "../warehouse/tables.ts";
import type { Scope } from "../scope.ts";
import type { FileDiff } from "./diffs.ts";
import type { Matcher } from "./match.ts";
import type { Commit } from "./objects.ts";

/** In `unattributed.path`: not even the commit's files could be listed. */
export const ANY_PATH = "";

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
  // A file that is deleted has an id of zeros.
  const blobs = files.flatMap(({ blob }) => (/[^0]/.test(blob) ? [blob] : []));
  const byBlob = grouped(await scope.records.among("unattributed", "blob", blobs), "blob");

  const arrivals = new Map<string, boolean>();
  /** Once the work has come in, a later change to its files is someone else's. */
  async function hasArrived({ commit_id, path, blob }: Row<"unattributed">): Promise<boolean> {
    const [parent] = commit.parents;
    const log = ["--literal-pathspecs", "log", "-1", "--format=%H", `--find-object=${blob}`];
    const known =
      arrivals.get(commit_id) ?? Boolean(parent && (await scope.git.ask([...log, parent, "--", path])));
    arrivals.set(commit_id, known);
    return known;
  }

  async function gapIn({ path, previous, blob }: Changed): Promise<Gap | null> {
    let doubt: Gap | null = null;
    const rows = [path, previous, ANY_PATH].flatMap((name) => byPath.get(name) ?? []);
    for (const row of [...rows, ...(byBlob.get(blob) ?? [])]) {
      if (await matcher.isNamed(row.task)) return gapOf(row);
      if (row.path === ANY_PATH || !(await matcher.mayCarry(row.task)) || (await hasArrived(row))) continue;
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

/** Many files can have one content, and a few rows say all that there is to say. */
const MAX_ROWS_COMPARED = 20;

function grouped(rows: Row<"unattributed">[], by: "path" | "blob"): Map<string, Row<"unattributed">[]> {
  const groups = new Map<string, Row<"unattributed">[]>();
  for (const row of rows) {
    const group = groups.get(row[by]) ?? [];
    groups.set(row[by], group);
    if (by === "path" || group.length < MAX_ROWS_COMPARED) group.push(row);
  }
  return groups;
}
