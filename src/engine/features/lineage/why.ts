import type { Author, Certainty, Why } from "../../../protocol/commands/lineage.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { plural } from "../../../protocol/text.ts";
import { definitionOf } from "../../services/prompts.ts";
import { programOf } from "./agents.ts";
import type { CommitAuthors, LineRef, TracedLine } from "./attribution/attribute.ts";
import type { Writer } from "./attribution/change.ts";
import type { Attribution } from "./attribution/match.ts";
import { type Commit, findCommit, readCommits } from "./attribution/objects.ts";
import { OverLimit, REASONS } from "./attribution/scope.ts";
import type { Scope } from "./attribution/worker-pool.ts";
import type { Row } from "./warehouse/tables.ts";
import type { Records } from "./warehouse/team.ts";

// Answers `pitwall why`: which task, session and turn wrote a line or a commit.

const CERTAINTY_TEXTS: Record<Certainty, string> = {
  exact: "pitwall made this commit.",
  matched: "the commit was rewritten, and brings in what this agent wrote.",
  likely: "the text is what this agent wrote, but there is little of it, or another agent wrote the same.",
  claimed: "the trailers say so. Its records are not here, so a person's later edits cannot be told apart.",
  unattributed: "the file came with this task's work, but a person may have written in it.",
};

const NO_AGENT = {
  ...{ commit: null, subject: null, line: null, task: null, taskUid: null, session: null, agent: null },
  ...{ agentVersion: null, model: null, program: null, goal: null, turn: null, certainty: null, check: null },
  ...{ approvals: [], landedBy: null, authors: [], unattributed: null, notices: [] },
  basis: "A person's work: no agent is on record for it.",
} satisfies Why;

/** FILE:LINE, also with the column that compilers add. Null for anything else. */
export function parseLocation(target: string): { file: string; line: number } | null {
  const [, file, line] = /^(.+?):(\d+)(?::\d+)?:?$/s.exec(target) ?? [];
  if (!file) return null;
  if (Number(line) < 1) throw new UsageError("Lines are counted from 1.");
  return { file, line: Number(line) };
}

export async function whyLine(scope: Scope, path: string, number: number, at?: string): Promise<Why> {
  const { text, commit, attribution, skipped } = await traceLine(scope, { path, line: number, at });
  const why = commit
    ? await explain(scope.records, commit, attribution)
    : { ...NO_AGENT, basis: "This line is not committed yet." };
  return { ...withGap(why, unattributedLine(skipped)), line: { path, number, text } };
}

export async function whyCommit(scope: Scope, revision: string): Promise<Why> {
  const { git, records } = scope;
  const id = await findCommit(git, revision);
  const [commit] = id ? await readCommits(git, [id]) : [];
  if (!commit)
    throw new UsageError(`"${revision}" is no commit of this repository. Give FILE:LINE, or a commit.`);
  const { shares, skipped } = await attributeCommit(scope, commit);
  const [main] = shares;
  const attribution = main && {
    ...main,
    span: await lastSpan(records, main),
    certainty: main.certainty as Certainty,
  };
  return {
    ...withGap(await explain(records, commit, attribution ?? null), unattributedFiles(skipped)),
    authors: await authorsOf(records, commit, shares),
  };
}

/** Follows a line to its commit with git, and from there to its writer. */
export function traceLine(scope: Scope, place: LineRef): Promise<TracedLine> {
  return scope.inWorker("followLine", place).catch((error: unknown) => {
    if (error instanceof OverLimit)
      return { text: "", commit: null, attribution: null, skipped: error.message };
    throw error;
  });
}

/** The sessions with work in a commit. The result is stored, for SQL to join on. */
export async function attributeCommit(scope: Scope, commit: Commit): Promise<CommitAuthors> {
  const { records } = scope;
  let found: CommitAuthors = {
    shares: await records.where("commits", "commit_id = ? AND origin = commit_id", commit.id),
    skipped: await records.all<CommitAuthors["skipped"][number] & { id: string }>(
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
    // A binary file has no lines, so it is not reported as skipped.
    skipped: found.skipped.filter(({ reason }) => reason !== REASONS.binary || found.shares.length === 0),
  };
}

/** Lines that were not followed are never attributed to a person. */
function withGap(why: Why, unattributed: string | null): Why {
  if (unattributed === null) return why;
  if (why.certainty === null) return { ...why, unattributed, certainty: "unattributed", basis: unattributed };
  const basis = why.certainty === "unattributed" ? `${why.basis} ${unattributed}` : why.basis;
  return { ...why, unattributed, basis };
}

/** The last of a session's turns that has lines in one of the engine's commits. */
async function lastSpan(
  records: Records,
  { origin, session }: Pick<Attribution, "origin" | "session">,
): Promise<string | null> {
  const lists = await records.all("SELECT DISTINCT writers AS id FROM changes WHERE commit_id = ?", origin);
  const spans = lists.flatMap(({ id: writers }) =>
    (JSON.parse(writers) as Writer[]).flatMap((writer) =>
      writer?.session === session && writer.span ? [writer.span] : [],
    ),
  );
  return [...new Set(spans)].sort(new Intl.Collator("en", { numeric: true }).compare).at(-1) ?? null;
}

async function explain(records: Records, commit: Commit, attribution: Attribution | null): Promise<Why> {
  const known = { ...NO_AGENT, commit: commit.id, subject: commit.subject, notices: records.notices };
  if (!attribution) {
    const [author, rival] = await claimedAuthors(records, commit);
    if (!author) return known;
    const { task, taskUid, session, agentVersion } = author;
    const basis = CERTAINTY_TEXTS.claimed + (rival ? " They name other sessions too." : "");
    return { ...known, task, taskUid, session, agentVersion, certainty: "claimed", basis };
  }

  const { task, taskUid, session, agent, agentVersion } = await authorOf(records, attribution);
  const version = await records.get("agent_versions", agentVersion);
  const own = await records.get("tasks", taskUid);
  const root = own?.parent ? await records.get("tasks", own.parent) : own;
  const deliverer = taskUid === attribution.task ? root : await records.get("tasks", attribution.task);
  const delivered = (await records.get("commits", `${attribution.origin}:${session}`))?.at ?? null;
  const [check] = await records.where(
    "checks",
    "task = ? AND at <= ? AND outcome NOT IN ('surveyed', 'interrupted') ORDER BY at DESC LIMIT 1",
    ...[attribution.task, delivered],
  );
  const approvals = await records.where(
    "approvals",
    "task IN (?, ?) AND at <= ? ORDER BY at",
    ...[taskUid, root?.id ?? taskUid, delivered],
  );
  return {
    ...{ ...known, task, taskUid, session, agent, agentVersion },
    model: (await records.get("sessions", session))?.model ?? null,
    program: version ? programOf(definitionOf(version)) : null,
    goal:
      own?.goal === root?.goal ? (own?.goal ?? null) : `${root?.goal ?? ""}\nIts subtask: ${own?.goal ?? ""}`,
    turn: await turnOf(records, attribution.span),
    certainty: attribution.certainty,
    basis: CERTAINTY_TEXTS[attribution.certainty],
    check: check?.outcome === "passed" ? { command: check.command, at: check.at } : null,
    approvals: approvals.map(({ kind, subject, answer, person, channel }) => ({
      ...{ kind, subject, answer, channel },
      by: person,
    })),
    landedBy: deliverer?.landed_by ?? null,
  };
}

export async function authorOf(
  records: Records,
  { task: deliverer, session }: Pick<Attribution, "task" | "session">,
): Promise<Author> {
  const sessionRow = await records.get("sessions", session);
  // A fork also delivers the lines of its origin's sessions.
  const task = sessionRow?.task ?? deliverer;
  const taskRow = await records.get("tasks", task);
  return {
    // A teammate's t3 is not this person's.
    task: records.local.get("tasks", task)?.alias ?? task,
    taskUid: task,
    title: taskRow?.title ?? null,
    session,
    agent: sessionRow?.agent ?? null,
    agentVersion: sessionRow?.agent_version ?? "",
  };
}

/** The authors that a commit's trailers name, where there is no record to check that against. */
export async function claimedAuthors(records: Records, { claims }: Commit): Promise<Author[]> {
  const authors = new Map<string, Author>();
  for (const { task, session, agentVersion } of claims) {
    if (await hasRecordedWork(records, session)) continue;
    authors.set(session, { task, taskUid: task, title: null, session, agent: null, agentVersion });
  }
  return [...authors.values()];
}

async function hasRecordedWork(records: Records, session: string): Promise<boolean> {
  const task = (await records.get("sessions", session))?.task ?? null;
  const sql = "SELECT id FROM commits WHERE task = ? UNION ALL SELECT id FROM changes WHERE task = ? LIMIT 1";
  return (await records.all(sql, task, task)).length > 0;
}

export async function authorsOf(
  records: Records,
  commit: Commit,
  shares: Row<"commits">[],
): Promise<Why["authors"]> {
  const authors: Why["authors"] = [];
  for (const share of shares) authors.push({ ...(await authorOf(records, share)), lines: share.lines });
  return [...authors, ...(await claimedAuthors(records, commit)).map((author) => ({ ...author, lines: 0 }))];
}

export async function turnOf(records: Records, span: string | null): Promise<Why["turn"]> {
  const reply = span === null ? undefined : await records.get("spans", span);
  if (!reply) return null;
  const { session, turn, seq, content, id } = reply;
  const isCall = "session = ? AND turn = ? AND kind = 'tool'";
  const calls = await records.where("spans", `${isCall} ORDER BY seq`, session, turn);
  const local = records.local.get("spans", id) !== undefined;
  return { number: turn, seq, local, said: content, did: calls.map((call) => call.content) };
}

export function unattributedLine(reason: string | undefined): string | null {
  return reason ? `Not known: this line was not attributed, because ${reason}.` : null;
}

export function unattributedFiles(skipped: CommitAuthors["skipped"]): string | null {
  const sentences = skipped.map(
    ({ files, reason }) =>
      `The lines ${files === null ? "" : `of ${plural(files, "file")} `}were not attributed, because ${reason}.`,
  );
  return sentences.join(" ") || null;
}
