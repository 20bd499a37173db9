import { Failure } from "../../../protocol/failure.ts";
import type { Certainty, Why } from "../../../protocol/commands/lineage.ts";
import type { Writer } from "./attribution/change.ts";
import { sharesOf } from "./attribution/commits.ts";
import { traceLine } from "./attribution/lines.ts";
import type { Credit } from "./attribution/match.ts";
import { type Commit, findCommit, readCommits } from "./attribution/objects.ts";
import {
  authorOf,
  authorsOf,
  claimedAuthors,
  turnOf,
  unattributedFiles,
  unattributedLine,
} from "./authors.ts";
import type { Scope } from "./scope.ts";
import type { Records } from "./warehouse/records.ts";

const BASES: Record<Certainty, string> = {
  exact: "pitwall made this commit.",
  matched: "the commit was rewritten, and brings in what this agent wrote.",
  likely: "the text is what this agent wrote, but there is little of it, or another agent wrote the same.",
  claimed: "the trailers say so. Its records are not here, so a person's later edits cannot be told apart.",
  unattributed: "the file came with this task's work, but a person may have written in it.",
};

const NOBODY = {
  ...{ commit: null, subject: null, line: null, task: null, taskUid: null, session: null, agent: null },
  ...{ agentVersion: null, model: null, goal: null, turn: null, certainty: null, check: null },
  ...{ approvals: [], landedBy: null, authors: [], unattributed: null, notices: [] },
  basis: "A person's work: no agent is on record for it.",
} satisfies Why;

/** FILE:LINE, also with the column that compilers add. Null for anything else. */
export function parseLocation(target: string): { file: string; line: number } | null {
  const [, file, line] = /^(.+?):(\d+)(?::\d+)?:?$/s.exec(target) ?? [];
  if (!file) return null;
  if (Number(line) < 1) throw new Failure("usage", "Lines are counted from 1.");
  return { file, line: Number(line) };
}

export async function whyLine(scope: Scope, path: string, number: number, at?: string): Promise<Why> {
  const { text, commit, credit, skipped } = await traceLine(scope, { path, line: number, at });
  const why = commit
    ? await explain(scope.records, commit, credit)
    : { ...NOBODY, basis: "This line is not committed yet." };
  return { ...withGap(why, unattributedLine(skipped)), line: { path, number, text } };
}

/** Lines that were not followed are never put down to a person. */
function withGap(why: Why, unattributed: string | null): Why {
  if (unattributed === null) return why;
  if (why.certainty === null) return { ...why, unattributed, certainty: "unattributed", basis: unattributed };
  const basis = why.certainty === "unattributed" ? `${why.basis} ${unattributed}` : why.basis;
  return { ...why, unattributed, basis };
}

export async function whyCommit(scope: Scope, revision: string): Promise<Why> {
  const { git, records } = scope;
  const id = await findCommit(git, revision);
  const [commit] = id ? await readCommits(git, [id]) : [];
  if (!commit)
    throw new Failure("usage", `"${revision}" is no commit of this repository. Give FILE:LINE, or a commit.`);
  const { shares, skipped } = await sharesOf(scope, commit);
  const [main] = shares;
  const credit = main && {
    ...main,
    span: await lastSpan(records, main),
    certainty: main.certainty as Certainty,
  };
  return {
    ...withGap(await explain(records, commit, credit ?? null), unattributedFiles(skipped)),
    authors: await authorsOf(records, commit, shares),
  };
}

/** The last of a session's turns that has lines in one of the engine's commits. */
async function lastSpan(
  records: Records,
  { origin, session }: Pick<Credit, "origin" | "session">,
): Promise<string | null> {
  const lists = await records.all("SELECT DISTINCT writers AS id FROM changes WHERE commit_id = ?", origin);
  const spans = lists.flatMap(({ id: writers }) =>
    (JSON.parse(writers) as Writer[]).flatMap((writer) =>
      writer?.session === session && writer.span ? [writer.span] : [],
    ),
  );
  return [...new Set(spans)].sort(new Intl.Collator("en", { numeric: true }).compare).at(-1) ?? null;
}

async function explain(records: Records, commit: Commit, credit: Credit | null): Promise<Why> {
  const known = { ...NOBODY, commit: commit.id, subject: commit.subject, notices: records.notices };
  if (!credit) {
    const [author, rival] = await claimedAuthors(records, commit);
    if (!author) return known;
    const { task, taskUid, session, agentVersion } = author;
    const basis = BASES.claimed + (rival ? " They name other sessions too." : "");
    return { ...known, task, taskUid, session, agentVersion, certainty: "claimed", basis };
  }

  const { task, taskUid, session, agent, agentVersion } = await authorOf(records, credit);
  const own = await records.get("tasks", taskUid);
  const root = own?.parent ? await records.get("tasks", own.parent) : own;
  const delivered = (await records.get("commits", `${credit.origin}:${session}`))?.at ?? null;
  const [check] = await records.where(
    "checks",
    "task = ? AND at <= ? AND outcome NOT IN ('surveyed', 'interrupted') ORDER BY at DESC LIMIT 1",
    ...[taskUid, delivered],
  );
  const approvals = await records.where(
    "approvals",
    "task IN (?, ?) AND at <= ? ORDER BY at",
    ...[taskUid, root?.id ?? taskUid, delivered],
  );
  return {
    ...{ ...known, task, taskUid, session, agent, agentVersion },
    model: (await records.get("sessions", session))?.model ?? null,
    goal: own === root ? (own?.goal ?? null) : `${root?.goal ?? ""}\nIts subtask: ${own?.goal ?? ""}`,
    turn: await turnOf(records, credit.span),
    certainty: credit.certainty,
    basis: BASES[credit.certainty],
    check: check?.outcome === "passed" ? { command: check.command, at: check.at } : null,
    approvals: approvals.map(({ kind, subject, answer, person, channel }) => ({
      ...{ kind, subject, answer, channel },
      by: person,
    })),
    landedBy: root?.landed_by ?? null,
  };
}
