import type { Scope } from "../scope.ts";
import type { RecordReader } from "../warehouse/reader.ts";
import type { Row } from "../warehouse/tables.ts";
import { Revision } from "./arrival.ts";
import { blobsOf, diffs, type FileDiff } from "../../../services/git/diff.ts";
import { patchDigest } from "./fingerprints.ts";
import { type Gap, gapsIn } from "./gaps.ts";
import { OverLimit, REASONS } from "./limits.ts";
import { type Credit, Matcher } from "./match.ts";
import { type Commit, isTooLong, readFilePairs } from "./objects.ts";

export interface Shares {
  /** The sessions with work in a commit, the most lines first. */
  shares: Row<"commits">[];
  /** How many files' lines were not attributed, by reason. Null for a number that is not known. */
  skipped: { reason: string; files: number | null }[];
}

/** What is found out is kept, for SQL to join on. */
export async function sharesOf(scope: Scope, commit: Commit): Promise<Shares> {
  const { records } = scope;
  let found: Shares = {
    shares: await records.where("commits", "commit_id = ? AND origin = commit_id", commit.id),
    skipped: await records.all<Shares["skipped"][number] & { id: string }>(
      `SELECT reason AS id, reason, CASE WHEN min(path) <> '' THEN count(*) END AS files
       FROM unattributed WHERE commit_id = ? GROUP BY reason`,
      commit.id,
    ),
  };
  if (found.shares.length === 0) {
    found = await scope.inWorker("matchCommit", commit).catch((error: unknown) => {
      if (error instanceof OverLimit)
        return { shares: [], skipped: [{ reason: error.message, files: null }] };
      throw error;
    });
    records.local.put("commits", found.shares);
  }
  return {
    shares: found.shares.sort((a, b) => b.lines - a.lines),
    // A picture has no lines to miss.
    skipped: found.skipped.filter(({ reason }) => reason !== REASONS.binary || found.shares.length === 0),
  };
}

export async function matchCommit(scope: Scope<RecordReader>, commit: Commit): Promise<Shares> {
  const { git, records } = scope;
  const { id, subject, parents } = commit;
  // The oldest commit of a shallow clone names a parent that is not there.
  const [parent] = parents;
  if (parent && !(await git.resolve(`${parent}^{commit}`))) {
    scope.noteShallow();
    return { shares: [], skipped: [{ reason: "this clone's history ends at this commit", files: null }] };
  }
  const [files = []] = await diffs(git, [[id, parent]]);
  const matcher = new Matcher(scope, commit);
  const { credits, unread } = await creditsIn(scope, matcher, files);
  const gaps = new Map([...unread, ...(await gapsIn(scope, commit, matcher, files))]);
  const works = [...gaps.values()].flatMap(({ work }) => work ?? []);
  const origins = [
    ...(await records.among(
      "commits",
      "id",
      [...works, ...credits].map(({ origin, session }) => `${origin}:${session}`),
    )),
    ...(credits.length > 0 ? [] : await withoutLines(scope, commit, patchDigest(files))),
  ];

  const shares = new Map<string, Row<"commits">>();
  for (const origin of new Map(origins.map((one) => [one.session, one])).values()) {
    if (!(await matcher.mayCarry(origin.task))) continue;
    const own = credits.filter(({ session }) => session === origin.session);
    const isUnread = own.length === 0 && works.some(({ session }) => session === origin.session);
    const isMatched = own.some((credit) => credit.certainty === "matched") || own.length === 0;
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

/** A commit that only deletes is known by what it deletes, and one that changes no line by its trailers and subject. */
async function withoutLines(
  { records }: Scope<RecordReader>,
  commit: Commit,
  patch: string | null,
): Promise<Row<"commits">[]> {
  if (patch !== null) return records.where("commits", "patch = ? AND lines = 0", patch);
  const claimed = await records.among(
    "commits",
    "session",
    commit.claims.map(({ session }) => session),
  );
  return claimed.filter((row) => row.lines === 0 && row.subject === commit.subject);
}

/** `unread` has the files, by path, that are past a limit. */
async function creditsIn(
  { git }: Scope<RecordReader>,
  matcher: Matcher,
  files: FileDiff[],
): Promise<{ credits: Credit[]; unread: Map<string, Gap> }> {
  const unread = new Map<string, Gap>();
  for (const { path, skipped } of files)
    if (skipped && skipped !== REASONS.binary) unread.set(path, { reason: skipped, work: null });
  const credits: Credit[][] = [];
  const added = files.filter(({ lines }) => lines.length > 0);
  for await (const [file, before, after] of readFilePairs(git, added, blobsOf)) {
    if ([before, after].some(isTooLong)) {
      unread.set(file.path, { reason: REASONS.length, work: null });
      continue;
    }
    const found = await matcher.credits({ ...file, revision: new Revision(before, after) });
    credits.push(file.lines.flatMap(({ number }) => found.get(number) ?? []));
  }
  return { credits: credits.flat(), unread };
}
