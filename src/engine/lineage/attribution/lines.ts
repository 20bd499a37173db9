import { Failure } from "../../../protocol/failure.ts";
import type { Scope } from "../scope.ts";
import { Revision } from "./arrival.ts";
import { Change } from "./change.ts";
import { asUtf8, unquotePath } from "./diffs.ts";
import { type Credit, Matcher } from "./match.ts";
import { type Commit, parseCommit, readObjects } from "./objects.ts";

export interface TracedLine {
  text: string;
  /** Null for a line that is not committed. */
  commit: Commit | null;
  credit: Credit | null;
  /** History ends at `commit`, so the line may be much older. */
  isCutOff?: boolean;
}

/** Follows a line to its commit with git, and from there to its writer. Without `at`, the line of the file on disk. */
export async function traceLine(scope: Scope, path: string, line: number, at?: string): Promise<TracedLine> {
  // Matching will want this, and git can find it meanwhile.
  scope.repository.catch(() => undefined);
  const { exitCode, stdout, stderr } = await scope.git.attempt(
    ["blame", "--porcelain", "-w", "--no-textconv", `-L${line},${line}`, ...(at ? [at] : []), "--", path],
    { encoding: "latin1" },
  );
  if (exitCode !== 0) throw new Failure("usage", blameProblem(stderr, path));
  const [id = "", number] = stdout.split(/\s/, 2);
  const text = asUtf8(/^\t([^\n]*)/m.exec(stdout)?.[1] ?? "").replace(/\r$/, "");
  if (/^0+$/.test(id)) return { text, commit: null, credit: null };

  const pathThen = unquotePath(/^filename (.*)/m.exec(stdout)?.[1] ?? "");
  const [, parent, quotedPrevious] = /^previous (\w+) (.*)/m.exec(stdout) ?? [];
  const previous = quotedPrevious ? unquotePath(quotedPrevious) : pathThen;
  const names = [id, `${id}:${pathThen}`, ...(parent ? [`${parent}:${previous}`] : [])];
  const [object, after, before] = await readObjects(scope.git, names);
  const commit = parseCommit(id, object ?? "");

  const own = (await scope.records.where("commits", "commit_id = ? AND origin = commit_id", id))[0];
  const row = await scope.records.get("changes", `${id}:${pathThen}`);
  const writer = row && new Change(row).writers.get(Number(number));
  if (row && writer)
    return { text, commit, credit: { ...writer, task: row.task, origin: id, certainty: "exact" } };
  // git blames the oldest commit of a shallow clone for all that came before, of which its trailers say nothing.
  if (/^boundary$/m.test(stdout) && commit.parents.length > 0) {
    scope.noteShallow();
    return { text, commit: { ...commit, claims: [] }, credit: null, isCutOff: true };
  }
  if (row) return { text, commit, credit: null };
  // A file that git takes for binary, as it does UTF-16, has no lines on record.
  if (own && after?.includes("\0")) {
    const { task, session } = own;
    return { text, commit, credit: { task, session, span: null, origin: id, certainty: "likely" } };
  }
  const file = { path: pathThen, previous, revision: new Revision(before, after) };
  const credits = await new Matcher(scope, commit).credits(file, Number(number));
  return { text, commit, credit: credits.get(Number(number)) ?? null };
}

function blameProblem(stderr: string, path: string): string {
  const length = /has only (\d+ lines?)/.exec(stderr)?.[1];
  if (length) return `${path} has only ${length}.`;
  if (/no such path|no such ref|Cannot lstat/.test(stderr))
    return `git has no file ${path} there. Check the name, or commit the file first.`;
  return `git cannot follow ${path}: ${stderr.replace(/^fatal: /, "")}`;
}
