import { existsSync, realpathSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../../protocol/failure.ts";
import { sharesOf } from "../../features/lineage/attribution/commits.ts";
import { commitNamed, readCommits } from "../../features/lineage/attribution/objects.ts";
import {
  deploymentsOf,
  deploymentView,
  recordDeployment,
} from "../../features/lineage/deploy/deployments.ts";
import { historyOf } from "../../features/lineage/deploy/history.ts";
import { imageReader } from "../../features/lineage/deploy/image.ts";
import { addSignals, joinEarlierSignals } from "../../features/lineage/deploy/signals.ts";
import { trace } from "../../features/lineage/deploy/trace.ts";
import type { Scope } from "../../features/lineage/scope.ts";
import { sync } from "../../features/lineage/warehouse/sync.ts";
import { type Table, timeOf } from "../../features/lineage/warehouse/tables.ts";
import { teamUrl } from "../../features/lineage/warehouse/team.ts";
import { parseLocation, whyCommit, whyLine } from "../../features/lineage/why.ts";
import { findRoot } from "../../services/git/checkout.ts";
import type { Connection, Handlers } from "../connection.ts";

/** Answers a question about the caller's repository. */
export async function inScope<Answer>(
  { engine, caller }: Connection,
  answer: (scope: Scope) => Promise<Answer>,
): Promise<Answer> {
  return engine.lineage.ask(await findRoot(caller.cwd), caller.env, answer);
}

/** A CI runner's own warehouse does not outlive its job, so what it records goes to the team's at once. */
async function share({ engine, caller }: Connection, { records }: Scope, tables: Table[]): Promise<void> {
  const url = teamUrl(engine.folders, caller.env);
  if (url !== null) await sync(records.local, url, caller.env, tables);
}

/** git knows a repository by its real path. The file itself may be a link, or gone. */
function located(cwd: string, file: string): string {
  const whole = path.resolve(realpathSync(cwd), file);
  const folder = path.dirname(whole);
  return existsSync(folder) ? path.join(realpathSync(folder), path.basename(whole)) : whole;
}

export const LINEAGE_HANDLERS = {
  why: ({ target, at }, connection) =>
    inScope(connection, async (scope) => {
      const location = parseLocation(target);
      if (!location) return whyCommit(scope, target);
      const root = scope.git.folder;
      const file = path.relative(root, located(connection.caller.cwd, location.file));
      if (file.split(path.sep)[0] === "..") throw new Failure("usage", `${location.file} is not in ${root}.`);
      return whyLine(scope, file, location.line, at && (await commitNamed(scope.git, at)));
    }),

  trace({ ref, at }, connection) {
    const readImage = imageReader(connection.engine.folders.state, connection.caller.env);
    return inScope(connection, (scope) => trace(scope, ref, at, { head: "HEAD", readImage }));
  },

  "deploy.record": (params, connection) =>
    inScope(connection, async (scope) => {
      const { engine, caller } = connection;
      const deployment = await recordDeployment(scope, params, {
        person: caller.actor.name,
        at: timeOf(engine.clock.now()),
        readImage: imageReader(engine.folders.state, caller.env),
      });
      await historyOf(scope, deployment.commit_id, deployment, await deploymentsOf(scope));
      await joinEarlierSignals(scope, [deployment]);
      await share(connection, scope, ["deployments", "deployed_commits", "commits", "signals"]);
      const isLost = Boolean(caller.env.CI) && teamUrl(engine.folders, caller.env) === null;
      const { notices } = scope.records;
      if (isLost) notices.push("This is recorded on this machine only. Set PITWALL_WAREHOUSE to share it.");
      return { deployment: deploymentView(deployment), notices };
    }),

  "deploy.list": (_params, connection) =>
    inScope(connection, async (scope) => {
      const rows = await deploymentsOf(scope);
      await joinEarlierSignals(scope, rows);
      const counts = await scope.records.counts(
        "SELECT deployment AS id, count(*) AS count FROM signals WHERE error IS NOT NULL AND deployment IS NOT NULL GROUP BY deployment",
      );
      const errors = new Map(counts.map(({ id, count }) => [id, count]));
      const deployments = rows.map((row) => ({
        ...deploymentView(row),
        errors: errors.get(row.id) ?? 0,
      }));
      return { deployments, notices: scope.records.notices };
    }),

  "deploy.logs": (params, connection) =>
    inScope(connection, async (scope) => {
      const { clock, secrets } = connection.engine;
      const counts = await addSignals(scope, params, timeOf(clock.now()), secrets);
      await share(connection, scope, ["signals"]);
      return counts;
    }),

  "lineage.note": ({ commits }, connection) =>
    inScope(connection, async (scope) => {
      for (const { id: name, was } of commits) {
        const id = await commitNamed(scope.git, name);
        const rewrites = was.map((old) => ({ id: `${id}:${old}`, commit_id: id, was: old }));
        scope.records.local.put("rewrites", rewrites);
        for (const commit of await readCommits(scope.git, [id])) await sharesOf(scope, commit);
      }
      return null;
    }),
} satisfies Partial<Handlers>;
