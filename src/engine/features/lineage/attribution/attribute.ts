import { lstatSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../../../protocol/failure.ts";
import { shorten } from "../../../../protocol/text.ts";
import { getOrCompute } from "../../../base/maps.ts";
import { blobsOf, diffs, type FileDiff } from "../../../services/git/diff.ts";
import { asUtf8 } from "../../../services/git/git.ts";
import { MAX_FILE_BYTES, sizesOf, unquotePath } from "../../../services/git/patch.ts";
import type { Row } from "../warehouse/tables.ts";
import { Change, patchDigest } from "./change.ts";
import { type Attribution, Matcher, Revision } from "./match.ts";
import { type Commit, isTooLong, parseCommit, readCommits, readFilePairs, readObjects } from "./objects.ts";
import { type BaseScope, REASONS } from "./scope.ts";

// Attributes one line, or all of a commit's, to the agents that wrote them. It runs in a worker.

const MAX_TEXT_LENGTH = 10_000;
const SHALLOW = "this clone's history ends at this commit";

/** In `unattributed.path`: not even the commit's files could be listed. */
export const ANY_PATH = "";

/** Of many files with the same content or commit, comparing a few is enough. */
const MAX_ROWS_COMPARED = 20;

/** Without `at`, a line of the file on disk. */
export interface LineRef {
  path: string;
  line: number;
  at?: string;
}

export interface TracedLine {
  text: string;
  /** Null for a line that is not committed, or that was not followed that far. */
  commit: Commit | null;
  attribution: Attribution | null;
  /** Why it is not known who wrote the line. An `attribution` then only says whose work the file came with. */
  skipped?: string;
}

export interface CommitAuthors {
  /** The sessions with work in a commit, the most lines first. */
  shares: Row<"commits">[];
  /** How many files' lines were not attributed, by reason. Null for a number that is not known. */
  skipped: { reason: string; files: number | null }[];
}

/** Lines of a file that may be an agent's, and were not attributed. */
export interface Gap {
  reason: string;
  /** Whose work the file came with, where that is known. */
  work: { task: string; session: string; origin: string } | null;
}

type Changed = Pick<FileDiff, "path" | "previous" | "blob">;

export async function followLine(scope: BaseScope, place: LineRef): Promise<TracedLine> {
  const { path, line, at } = place;
  // Start this early, since matching will need it.
  scope.repository.catch(() => undefined);
  if (await isTooLarge(scope, place)) return { text: "", ...(await lastChange(scope, place)) };
  const { exitCode, stdout, stderr } = await scope.git.attempt(
    ["blame", "--porcelain", "-w", "--no-textconv", `-L${line},${line}`, ...(at ? [at] : []), "--", path],
    { encoding: "latin1" },
  );
  if (exitCode !== 0) throw new UsageError(blameProblem(stderr, path));
  const [id = "", number] = stdout.split(/\s/, 2);
  const text = shorten(asUtf8(/^\t([^\n]*)/m.exec(stdout)?.[1] ?? "").replace(/\r$/, ""), MAX_TEXT_LENGTH);
  if (/^0+$/.test(id)) return { text, commit: null, attribution: null };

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
    return { text, commit, attribution: { ...writer, task: row.task, origin: id, certainty: "exact" } };
  // git blames the oldest commit of a shallow clone for all that came before, of which its trailers say nothing.
  if (/^boundary$/m.test(stdout) && commit.parents.length > 0) {
    scope.noteShallow();
    return { text, commit: { ...commit, claims: [] }, attribution: null, skipped: SHALLOW };
  }
  if (row) return { text, commit, attribution: null };
  // A file that git takes for binary, as it does UTF-16, has no lines on record.
  if (own && after?.includes("\0")) {
    const { task, session } = own;
    return { text, commit, attribution: { task, session, span: null, origin: id, certainty: "likely" } };
  }
  const [unrecorded] = await scope.records.among("unattributed", "id", [
    `${id}:${pathThen}`,
    `${id}:${ANY_PATH}`,
  ]);
  if (unrecorded) return { text, ...unattributed(commit, gapOf(unrecorded)) };

  const matcher = new Matcher(scope, commit);
  const isRead = ![before, after].some(isTooLong);
  const file = { path: pathThen, previous };
  const attributions =
    isRead &&
    (await matcher.attributions({ ...file, revision: new Revision(before, after) }, Number(number)));
  const attribution = attributions && attributions.get(Number(number));
  if (attribution) return { text, commit, attribution };
  const gap = (await gapAt(matcher, file)) ?? (isRead ? null : { reason: REASONS.length, work: null });
  return gap ? { text, ...unattributed(commit, gap) } : { text, commit, attribution: null };
}

export async function matchCommit(scope: BaseScope, commit: Commit): Promise<CommitAuthors> {
  const { git, records } = scope;
  const { id, subject, parents } = commit;
  // The oldest commit of a shallow clone names a parent that is not there.
  const [parent] = parents;
  if (parent && !(await git.resolve(`${parent}^{commit}`))) {
    scope.noteShallow();
    return { shares: [], skipped: [{ reason: SHALLOW, files: null }] };
  }
  const [files = []] = await diffs(git, [[id, parent]]);
  const matcher = new Matcher(scope, commit);
  const { attributions, unread } = await attributionsIn(matcher, files);
  const gaps = new Map([...unread, ...(await gapsIn(matcher, files))]);
  const works = [...gaps.values()].flatMap(({ work }) => work ?? []);
  const ids = [...works, ...attributions].map(({ origin, session }) => `${origin}:${session}`);
  const origins = [
    ...(await records.among("commits", "id", ids)),
    ...(attributions.length > 0 ? [] : await withoutLines(matcher, patchDigest(files))),
  ];

  const shares = new Map<string, Row<"commits">>();
  for (const origin of new Map(origins.map((one) => [one.session, one])).values()) {
    if (!(await matcher.mayHold(origin.task))) continue;
    const own = attributions.filter(({ session }) => session === origin.session);
    const isUnread = own.length === 0 && works.some(({ session }) => session === origin.session);
    const isMatched = own.some((attribution) => attribution.certainty === "matched") || own.length === 0;
    shares.set(origin.session, {
      ...origin,
      ...{ id: `${id}:${origin.session}`, commit_id: id, subject, patch: null, lines: own.length },
      certainty: isUnread ? "unattributed" : isMatched ? "matched" : "likely",
    });
  }
  const counts = new Map<string, number>();
  for (const { reason } of gaps.values()) counts.set(reason, (counts.get(reason) ?? 0) + 1);
  return { shares: [...shares.values()], skipped: [...counts].map(([reason, n]) => ({ reason, files: n })) };
}

async function isTooLarge({ git }: BaseScope, { path, at }: LineRef): Promise<boolean> {
  if (at) return ((await sizesOf(git, [`${at}:${path}`]))[0] ?? 0) > MAX_FILE_BYTES;
  try {
    return lstatSync(join(git.folder, path)).size > MAX_FILE_BYTES;
  } catch {
    // git says what is wrong with the name.
    return false;
  }
}

/** For a file that is too large to blame: the commit that last changed it. */
async function lastChange(scope: BaseScope, { path, at }: LineRef): Promise<Omit<TracedLine, "text">> {
  const id = await scope.git.ask(["--literal-pathspecs", "rev-list", "-1", at ?? "HEAD", "--", path]);
  const [commit] = id ? await readCommits(scope.git, [id]) : [];
  if (!commit) return { commit: null, attribution: null };
  const gap = await gapAt(new Matcher(scope, commit), { path, previous: path });
  return unattributed(commit, { reason: REASONS.size, work: gap?.work ?? null });
}

async function gapAt(matcher: Matcher, file: Omit<Changed, "blob">): Promise<Gap | undefined> {
  const blob = (await matcher.scope.git.resolve(`${matcher.commit.id}:${file.path}`)) ?? "";
  return (await gapsIn(matcher, [{ ...file, blob }])).get(file.path);
}

function unattributed(commit: Commit, { reason, work }: Gap): Omit<TracedLine, "text"> {
  return { commit, attribution: work && { ...work, span: null, certainty: "unattributed" }, skipped: reason };
}

function blameProblem(stderr: string, path: string): string {
  const length = /has only (\d+ lines?)/.exec(stderr)?.[1];
  if (length) return `${path} has only ${length}.`;
  if (/no such path|no such ref|Cannot lstat/.test(stderr))
    return `git has no file ${path} there. Check the name, or commit the file first.`;
  return `git cannot follow ${path}: ${stderr.replace(/^fatal: /, "")}`;
}

/** A commit that only deletes is known by what it deletes, and one that changes no line by its trailers and subject. */
async function withoutLines({ scope, commit }: Matcher, patch: string | null): Promise<Row<"commits">[]> {
  if (patch !== null) return scope.records.where("commits", "patch = ? AND lines = 0", patch);
  const sessions = commit.claims.map(({ session }) => session);
  const claimed = await scope.records.among("commits", "session", sessions);
  return claimed.filter((row) => row.lines === 0 && row.subject === commit.subject);
}

/** `unread` has the files, by path, that are past a limit. */
async function attributionsIn(
  matcher: Matcher,
  files: FileDiff[],
): Promise<{ attributions: Attribution[]; unread: Map<string, Gap> }> {
  const unread = new Map<string, Gap>();
  for (const { path, skipped } of files)
    if (skipped && skipped !== REASONS.binary) unread.set(path, { reason: skipped, work: null });
  const attributions: Attribution[][] = [];
  const added = files.filter(({ lines }) => lines.length > 0);
  for await (const [file, before, after] of readFilePairs(matcher.scope.git, added, blobsOf)) {
    if ([before, after].some(isTooLong)) {
      unread.set(file.path, { reason: REASONS.length, work: null });
      continue;
    }
    const found = await matcher.attributions({ ...file, revision: new Revision(before, after) });
    attributions.push(file.lines.flatMap(({ number }) => found.get(number) ?? []));
  }
  return { attributions: attributions.flat(), unread };
}

function gapOf({ reason, task, session, commit_id }: Row<"unattributed">): Gap {
  return { reason, work: { task, session, origin: commit_id } };
}

/** By path, those files of a rewritten commit that may bring in work whose lines are not on record. */
async function gapsIn(matcher: Matcher, files: Changed[]): Promise<Map<string, Gap>> {
  const { scope, commit } = matcher;
  const paths = [ANY_PATH, ...files.flatMap(({ path, previous }) => [path, previous])];
  const byPath = grouped(await scope.records.among("unattributed", "path", paths), "path");
  const blobs = files.flatMap(({ blob }) => (isDeleted(blob) ? [] : [blob]));
  const byBlob = grouped(await scope.records.among("unattributed", "blob", blobs), "blob");

  const landed = new Map<string, boolean[]>();
  /** Once the work has landed, a later change to its file is someone else's. */
  async function hasLanded({ commit_id, task, path, blob }: Row<"unattributed">): Promise<boolean> {
    const [parent] = commit.parents;
    const known = landed.get(commit_id) ?? [];
    if (known.length >= MAX_ROWS_COMPARED) return known.every(Boolean);
    const since = (await scope.records.get("tasks", task))?.created_at ?? "";
    const log = ["log", "-1", "--format=%H", `--since=${since}`, `--find-object=${blob}`];
    const isThere = Boolean(
      parent && (await scope.git.ask(["--literal-pathspecs", ...log, parent, "--", path])),
    );
    landed.set(commit_id, [...known, isThere]);
    return isThere;
  }

  async function gapIn({ path, previous, blob }: Changed): Promise<Gap | null> {
    let possible: Gap | null = null;
    const rows = [path, previous, ANY_PATH].flatMap((name) => byPath.get(name) ?? []);
    for (const row of [...rows, ...(byBlob.get(blob) ?? [])]) {
      if (await matcher.isNamed(row.task)) return gapOf(row);
      if (row.path === ANY_PATH || isDeleted(row.blob) || !(await matcher.mayHold(row.task))) continue;
      if (await hasLanded(row)) continue;
      if (row.blob === blob) return gapOf(row);
      possible = { reason: row.reason, work: null };
    }
    return possible;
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
    const group = getOrCompute(groups, row[by], () => []);
    if (by === "path" || group.length < MAX_ROWS_COMPARED) group.push(row);
  }
  return groups;
}
