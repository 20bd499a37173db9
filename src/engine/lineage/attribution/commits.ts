import type { Scope } from "../scope.ts";
import type { Row } from "../warehouse/tables.ts";
import { Revision } from "./arrival.ts";
import { diffs, type FileDiff, patchDigest } from "./diffs.ts";
import { type Credit, Matcher } from "./match.ts";
import { type Commit, readObjects } from "./objects.ts";

/** Files are read this many at a time, so that a vast commit need not fit in memory. */
const FILES_PER_READ = 200;

/** The sessions with work in a commit, the most lines first. What is found out is kept, for SQL to join on. */
export async function sharesOf(scope: Scope, commit: Commit): Promise<Row<"commits">[]> {
  const known = await scope.records.where("commits", "commit_id = ? AND origin = commit_id", commit.id);
  const shares = known.length > 0 ? known : await matchCommit(scope, commit);
  if (known.length === 0) scope.records.local.put("commits", shares);
  return shares.sort((a, b) => b.lines - a.lines);
}

async function matchCommit(scope: Scope, commit: Commit): Promise<Row<"commits">[]> {
  const { git, records } = scope;
  const { id, subject, parents } = commit;
  // The oldest commit of a shallow clone names a parent that is not there.
  const [parent] = parents;
  if (parent && !(await git.resolve(`${parent}^{commit}`))) {
    scope.noteShallow();
    return [];
  }
  const [files = []] = await diffs(git, [[id, parent]]);
  const matcher = new Matcher(scope, commit);
  const credits = await creditsIn(scope, commit, matcher, files);
  const origins =
    credits.length > 0
      ? await records.among(
          "commits",
          "id",
          credits.map(({ origin, session }) => `${origin}:${session}`),
        )
      : await withoutLines(scope, commit, patchDigest(files));

  const shares = new Map<string, Row<"commits">>();
  for (const origin of origins) {
    if (!(await matcher.mayCarry(origin.task))) continue;
    const own = credits.filter(({ session }) => session === origin.session);
    const certainty = own.some((credit) => credit.certainty === "matched") || own.length === 0;
    shares.set(origin.session, {
      ...origin,
      ...{ id: `${id}:${origin.session}`, commit_id: id, subject, patch: null, lines: own.length },
      certainty: certainty ? "matched" : "likely",
    });
  }
  return [...shares.values()];
}

/** A commit that only deletes is known by what it deletes, and one that changes no line by its trailers and subject. */
async function withoutLines(
  { records }: Scope,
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

async function creditsIn(
  { git }: Scope,
  commit: Commit,
  matcher: Matcher,
  files: FileDiff[],
): Promise<Credit[]> {
  const parent = commit.parents[0] ?? "0".repeat(40);
  const credits: Credit[][] = [];
  for (const rest = files.filter(({ lines }) => lines.length > 0); rest.length > 0;) {
    const some = rest.splice(0, FILES_PER_READ);
    const contents = await readObjects(
      git,
      some.flatMap(({ path, previous }) => [`${parent}:${previous}`, `${commit.id}:${path}`]),
    );
    for (const [i, file] of some.entries()) {
      const revision = new Revision(contents[2 * i], contents[2 * i + 1]);
      const found = await matcher.credits({ ...file, revision });
      credits.push(file.lines.flatMap(({ number }) => found.get(number) ?? []));
    }
  }
  return credits.flat();
}
