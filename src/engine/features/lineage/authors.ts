import type { Author, Why } from "../../../protocol/commands/lineage.ts";
import { plural } from "../../../protocol/text.ts";
import type { Shares } from "./attribution/commits.ts";
import type { Credit } from "./attribution/match.ts";
import type { Commit } from "./attribution/objects.ts";
import type { Records } from "./warehouse/records.ts";
import type { Row } from "./warehouse/tables.ts";

export async function authorOf(
  records: Records,
  { task, session }: Pick<Credit, "task" | "session">,
): Promise<Author> {
  const [taskRow, sessionRow] = [await records.get("tasks", task), await records.get("sessions", session)];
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

/** Those whom a commit's trailers name, and of whom there is no record to check that against. */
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
  const calls = await records.where(
    "spans",
    "session = ? AND turn = ? AND kind = 'tool' ORDER BY seq",
    session,
    turn,
  );
  const local = records.local.get("spans", id) !== undefined;
  return { number: turn, seq, local, said: content, did: calls.map((call) => call.content) };
}

export function unattributedLine(reason: string | undefined): string | null {
  return reason ? `Not known: this line was not attributed, because ${reason}.` : null;
}

export function unattributedFiles(skipped: Shares["skipped"]): string | null {
  const sentences = skipped.map(
    ({ files, reason }) =>
      `The lines ${files === null ? "" : `of ${plural(files, "file")} `}were not attributed, because ${reason}.`,
  );
  return sentences.join(" ") || null;
}
