import type { SessionFacts } from "../../../../protocol/commands/agents.ts";
import { sharesOf } from "../attribution/commits.ts";
import { findCommit, readCommits } from "../attribution/objects.ts";
import type { Scope } from "../scope.ts";
import type { Row } from "../warehouse/tables.ts";

/** What was measured about a session, as against what a model thinks of it. */
export async function factsOf(
  scope: Scope,
  session: Row<"sessions">,
  task: Row<"tasks">,
): Promise<SessionFacts> {
  const count = async (table: string, condition: string): Promise<number> =>
    (await scope.records.all(`SELECT id FROM ${table} WHERE session = ? AND ${condition}`, session.id))
      .length;
  return {
    ...{ outcome: task.state, verified: task.verified === 1, turns: session.turns, usd: session.usd },
    checksPassed: await count("checks", "outcome = 'passed'"),
    checksFailed: await count("checks", "outcome = 'failed'"),
    retries: await count("spans", "kind = 'model' AND error IS NOT NULL"),
    failedCalls: await count("spans", "kind = 'tool' AND error IS NOT NULL"),
    denials: await count("approvals", "answer = 'deny'"),
    reverts: await revertsOf(scope, session),
    laterErrors: await count("signals", "error IS NOT NULL"),
  };
}

/** How many commits with this session's work `git revert` has undone on the current branch. */
async function revertsOf(scope: Scope, session: Row<"sessions">): Promise<number> {
  const { git } = scope;
  const since = `--since=${session.started_at}`;
  const log = await git.ask([
    "log",
    "--no-show-signature",
    since,
    "--grep=This reverts commit",
    "--format=%B",
  ]);
  let reverts = 0;
  for (const [, name = ""] of (log ?? "").matchAll(/This reverts commit ([0-9a-f]{7,64})/g)) {
    const id = await findCommit(git, name);
    const [commit] = id ? await readCommits(git, [id]) : [];
    const shares = commit ? (await sharesOf(scope, commit)).shares : [];
    if (shares.some((share) => share.session === session.id)) reverts++;
  }
  return reverts;
}
