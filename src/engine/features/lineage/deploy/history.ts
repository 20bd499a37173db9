import type { Trace } from "../../../../protocol/commands/lineage.ts";
import { shortId } from "../../../../protocol/present/lineage.ts";
import { sharesOf } from "../attribution/commits.ts";
import { findCommit, readCommits } from "../attribution/objects.ts";
import { authorsOf, unattributedFiles } from "../authors.ts";
import type { Scope } from "../scope.ts";
import type { DeploymentRow } from "./deployments.ts";

/** With nothing earlier to compare with, and with something. */
const MAX_COMMITS = { latest: 30, since: 300 };

/** The commits that are new in a deployment, or in a revision since the tag before it, each with its authors. */
export async function historyOf(
  scope: Scope,
  commit: string,
  deployment: DeploymentRow | null,
  deployments: DeploymentRow[],
): Promise<Pick<Trace, "since" | "commits" | "truncated">> {
  const { git, records } = scope;
  const earlier =
    deployment &&
    deployments.find(
      ({ environment, at, commit_id }) =>
        environment === deployment.environment && at < deployment.at && commit_id !== commit,
    );
  const name = deployment
    ? earlier?.commit_id
    : await git.ask(["describe", "--tags", "--abbrev=0", `${commit}^`]);
  const from = name ? await findCommit(git, name) : null;
  const limit = from ? MAX_COMMITS.since : MAX_COMMITS.latest;
  const range = [commit, ...(from ? [`^${from}`] : [])];
  const ids = (await git.run(["rev-list", `--max-count=${limit + 1}`, ...range])).split("\n").filter(Boolean);

  const commits: Trace["commits"] = [];
  for (const found of await readCommits(git, ids.slice(0, limit))) {
    // A person's merge brings in commits that are listed themselves.
    if (found.parents.length > 1 && found.claims.length === 0) continue;
    const { shares, skipped } = await sharesOf(scope, found);
    const authors = await authorsOf(records, found, shares);
    commits.push({
      commit: found.id,
      subject: found.subject,
      authors,
      unattributed: unattributedFiles(skipped),
    });
  }
  if (deployment) {
    records.local.put(
      "deployed_commits",
      commits.map(({ commit: id }) => ({
        id: `${deployment.id}:${id}`,
        deployment: deployment.id,
        commit_id: id,
      })),
    );
  }
  const since = from && (earlier ? `${earlier.id} (${shortId(from)})` : name);
  return { since: since ?? null, commits, truncated: ids.length > limit };
}
