import { lstatSync } from "node:fs";
import { join } from "node:path";
import { Failure } from "../../../../protocol/failure.ts";
import { shorten } from "../../../../protocol/text.ts";
import { MAX_FILE_BYTES, sizesOf, unquotePath } from "../../../services/git/patch.ts";
import { asUtf8 } from "../../../services/git/git.ts";
import type { Scope } from "../scope.ts";
import type { RecordReader } from "../warehouse/reader.ts";
import { Revision } from "./arrival.ts";
import { Change } from "./change.ts";
import { ANY_PATH, type Gap, gapOf, gapsIn } from "./gaps.ts";
import { OverLimit, REASONS } from "./limits.ts";
import { type Credit, Matcher } from "./match.ts";
import { type Commit, isTooLong, parseCommit, readCommits, readObjects } from "./objects.ts";

const MAX_TEXT_LENGTH = 10_000;
const SHALLOW = "this clone's history ends at this commit";

/** Without `at`, a line of the file on disk. */
interface Place {
  path: string;
  line: number;
  at?: string;
}

export interface TracedLine {
  text: string;
  /** Null for a line that is not committed, or that was not followed that far. */
  commit: Commit | null;
  credit: Credit | null;
  /** Why it is not known who wrote the line. A `credit` then only says whose work the file came with. */
  skipped?: string;
}

/** Follows a line to its commit with git, and from there to its writer. */
export function traceLine(scope: Scope, place: Place): Promise<TracedLine> {
  return scope.inWorker("followLine", place).catch((error: unknown) => {
    if (error instanceof OverLimit) return { text: "", commit: null, credit: null, skipped: error.message };
    throw error;
  });
}

export async function followLine(scope: Scope<RecordReader>, place: Place): Promise<TracedLine> {
  const { path, line, at } = place;
  // Matching will want this, and git can find it meanwhile.
  scope.repository.catch(() => undefined);
  if (await isTooLarge(scope, place)) return { text: "", ...(await lastChange(scope, place)) };
  const { exitCode, stdout, stderr } = await scope.git.attempt(
    ["blame", "--porcelain", "-w", "--no-textconv", `-L${line},${line}`, ...(at ? [at] : []), "--", path],
    { encoding: "latin1" },
  );
  if (exitCode !== 0) throw new Failure("usage", blameProblem(stderr, path));
  const [id = "", number] = stdout.split(/\s/, 2);
  const text = shorten(asUtf8(/^\t([^\n]*)/m.exec(stdout)?.[1] ?? "").replace(/\r$/, ""), MAX_TEXT_LENGTH);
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
    return { text, commit: { ...commit, claims: [] }, credit: null, skipped: SHALLOW };
  }
  if (row) return { text, commit, credit: null };
  // A file that git takes for binary, as it does UTF-16, has no lines on record.
  if (own && after?.includes("\0")) {
    const { task, session } = own;
    return { text, commit, credit: { task, session, span: null, origin: id, certainty: "likely" } };
  }
  const [unrecorded] = await scope.records.among("unattributed", "id", [
    `${id}:${pathThen}`,
    `${id}:${ANY_PATH}`,
  ]);
  if (unrecorded) return { text, ...unattributed(commit, gapOf(unrecorded)) };

  const matcher = new Matcher(scope, commit);
  const isRead = ![before, after].some(isTooLong);
  const file = { path: pathThen, previous };
  const credits =
    isRead && (await matcher.credits({ ...file, revision: new Revision(before, after) }, Number(number)));
  const credit = credits && credits.get(Number(number));
  if (credit) return { text, commit, credit };
  const gap =
    (await gapIn(scope, commit, matcher, file)) ?? (isRead ? null : { reason: REASONS.length, work: null });
  return gap ? { text, ...unattributed(commit, gap) } : { text, commit, credit: null };
}

async function isTooLarge({ git }: Scope<RecordReader>, { path, at }: Place): Promise<boolean> {
  if (at) return ((await sizesOf(git, [`${at}:${path}`]))[0] ?? 0) > MAX_FILE_BYTES;
  try {
    return lstatSync(join(git.folder, path)).size > MAX_FILE_BYTES;
  } catch {
    // git says what is wrong with the name.
    return false;
  }
}

/** For a file that is too large to blame: the commit that last changed it. */
async function lastChange(
  scope: Scope<RecordReader>,
  { path, at }: Place,
): Promise<Omit<TracedLine, "text">> {
  const id = await scope.git.ask(["--literal-pathspecs", "rev-list", "-1", at ?? "HEAD", "--", path]);
  const [commit] = id ? await readCommits(scope.git, [id]) : [];
  if (!commit) return { commit: null, credit: null };
  const gap = await gapIn(scope, commit, new Matcher(scope, commit), { path, previous: path });
  return unattributed(commit, { reason: REASONS.size, work: gap?.work ?? null });
}

async function gapIn(
  scope: Scope<RecordReader>,
  commit: Commit,
  matcher: Matcher,
  file: { path: string; previous: string },
): Promise<Gap | undefined> {
  const blob = (await scope.git.resolve(`${commit.id}:${file.path}`)) ?? "";
  return (await gapsIn(scope, commit, matcher, [{ ...file, blob }])).get(file.path);
}

function unattributed(commit: Commit, { reason, work }: Gap): Omit<TracedLine, "text"> {
  return { commit, credit: work && { ...work, span: null, certainty: "unattributed" }, skipped: reason };
}

function blameProblem(stderr: string, path: string): string {
  const length = /has only (\d+ lines?)/.exec(stderr)?.[1];
  if (length) return `${path} has only ${length}.`;
  if (/no such path|no such ref|Cannot lstat/.test(stderr))
    return `git has no file ${path} there. Check the name, or commit the file first.`;
  return `git cannot follow ${path}: ${stderr.replace(/^fatal: /, "")}`;
}
