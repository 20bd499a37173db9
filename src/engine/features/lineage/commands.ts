import { existsSync, realpathSync } from "node:fs";
import path from "node:path";
import type { CommandName } from "../../../protocol/commands.ts";
import type { AgentEntry, AgentsReport } from "../../../protocol/commands/agents.ts";
import { messageOf, UsageError } from "../../../protocol/failure.ts";
import type { Folders } from "../../base/folders.ts";
import { agentNames, readAgent, resolveAgent } from "../../services/agents.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { chooseModels } from "../../services/model/choice.ts";
import type { Services } from "../../services/services.ts";
import { type Settings, settingsAt } from "../../services/settings.ts";
import type { Handlers } from "../../tasks/handlers.ts";
import type { Caller } from "../../tasks/job.ts";
import { diffVersions, findVersion, measureVersion, versionText } from "./agents.ts";
import { commitNamed, readCommits } from "./attribution/objects.ts";
import type { Scope } from "./attribution/worker-pool.ts";
import { deploymentsOf, deploymentView, imageReader, recordDeployment } from "./deploy/deployments.ts";
import { addSignals, joinEarlierSignals } from "./deploy/signals.ts";
import { historyOf, trace } from "./deploy/trace.ts";
import { experimentOn } from "./evals.ts";
import type { Lineage } from "./lineage.ts";
import { type Table, timeOf } from "./warehouse/tables.ts";
import { serverOf, sync, teamUrl } from "./warehouse/team.ts";
import { attributeCommit, parseLocation, whyCommit, whyLine } from "./why.ts";

type LineageCommand =
  "why" | "trace" | Extract<CommandName, "lineage.note" | `${"deploy" | "warehouse" | "agents"}.${string}`>;

export function lineageHandlers(
  services: Pick<Services, "folders" | "clock" | "secrets" | "journal">,
  lineage: Lineage,
): Pick<Handlers, LineageCommand> {
  const { folders, clock, secrets } = services;

  /** A CI runner's own warehouse does not outlive its job, so what it records goes to the team's at once. */
  async function syncToTeam({ records }: Scope, { env }: Caller, tables: Table[]): Promise<void> {
    const url = teamUrl(folders, env);
    if (url !== null) await sync(records.local, url, env, tables);
  }

  return {
    why: lineage.handler(async ({ target, at }, scope, { caller }) => {
      const location = parseLocation(target);
      if (!location) return whyCommit(scope, target);
      const root = scope.git.folder;
      const file = path.relative(root, realPathOf(caller.cwd, location.file));
      if (file.split(path.sep)[0] === "..") throw new UsageError(`${location.file} is not in ${root}.`);
      return whyLine(scope, file, location.line, at && (await commitNamed(scope.git, at)));
    }),

    trace: lineage.handler(({ ref, at }, scope, { caller }) =>
      trace(scope, ref, at, { head: "HEAD", readImage: imageReader(folders.state, caller.env) }),
    ),

    "lineage.note": lineage.handler(async ({ commits }, scope) => {
      for (const { id: name, was } of commits) {
        const id = await commitNamed(scope.git, name);
        const rewrites = was.map((old) => ({ id: `${id}:${old}`, commit_id: id, was: old }));
        scope.records.local.put("rewrites", rewrites);
        for (const commit of await readCommits(scope.git, [id])) await attributeCommit(scope, commit);
      }
      return null;
    }),

    "deploy.record": lineage.handler(async (params, scope, { caller }) => {
      const deployment = await recordDeployment(scope, params, {
        person: caller.actor.name,
        at: timeOf(clock.now()),
        readImage: imageReader(folders.state, caller.env),
      });
      await historyOf(scope, deployment.commit_id, deployment, await deploymentsOf(scope));
      await joinEarlierSignals(scope, [deployment]);
      await syncToTeam(scope, caller, ["deployments", "deployed_commits", "commits", "signals"]);
      const isLost = Boolean(caller.env.CI) && teamUrl(folders, caller.env) === null;
      const { notices } = scope.records;
      if (isLost) notices.push("This is recorded on this machine only. Set PITWALL_WAREHOUSE to share it.");
      return { deployment: deploymentView(deployment), notices };
    }),

    "deploy.list": lineage.handler(async (_params, scope) => {
      const rows = await deploymentsOf(scope);
      await joinEarlierSignals(scope, rows);
      const counts = await scope.records.counts(
        "SELECT deployment AS id, count(*) AS count FROM signals WHERE error IS NOT NULL AND deployment IS NOT NULL GROUP BY deployment",
      );
      const errors = new Map(counts.map(({ id, count }) => [id, count]));
      const deployments = rows.map((row) => ({ ...deploymentView(row), errors: errors.get(row.id) ?? 0 }));
      return { deployments, notices: scope.records.notices };
    }),

    "deploy.logs": lineage.handler(async (params, scope, { caller }) => {
      const counts = await addSignals(scope, params, timeOf(clock.now()), secrets);
      await syncToTeam(scope, caller, ["signals"]);
      return counts;
    }),

    "warehouse.refresh": async () => ({ file: (await lineage.current()).file }),

    async "warehouse.sync"(_params, { caller: { env } }) {
      const url = teamUrl(folders, env);
      if (url === null) {
        throw new UsageError(
          `There is no team warehouse. Set PITWALL_WAREHOUSE, or warehouse.url in ${folders.config}, to a postgres:// address.`,
        );
      }
      return { server: serverOf(url), rows: await sync(await lineage.current(), url, env) };
    },

    "warehouse.prune"(params) {
      const days = params.days ?? lineage.retentionDays;
      if (days !== null) return lineage.prune(days);
      throw new UsageError(
        `Say what to keep: give --days, or set warehouse.retentionDays in ${folders.config}.`,
      );
    },

    async "warehouse.export"(params, { caller }) {
      const { exportSpans } = await import("./warehouse/export.ts");
      return exportSpans(await lineage.current(), params, caller.env);
    },

    async "agents.list"(_params, { caller }) {
      const root = await findRoot(caller.cwd);
      const settings = await settingsAt(services, root, caller.env);
      const agents = agentNames(folders, root).map((name) => agentEntry(folders, root, name, settings));
      const versions = (await lineage.current()).all<AgentsReport["versions"][number]>(
        `SELECT id, agent, model, created_at AS at,
         (SELECT count(*) FROM sessions WHERE agent_version = agent_versions.id) AS sessions
       FROM agent_versions ORDER BY created_at DESC`,
      );
      return { agents, versions };
    },

    "agents.show": lineage.handler(async ({ version }, { records }) => {
      const found = await findVersion(records, version);
      return { version: found.id, text: versionText(found) };
    }),

    "agents.diff": lineage.handler(async (names, { records }) => {
      const [a, b] = [await findVersion(records, names.a), await findVersion(records, names.b)];
      return { a: a.id, b: b.id, patch: diffVersions(a, b) };
    }),

    "agents.compare": lineage.handler(async (names, scope) => {
      const [a, b] = [await findVersion(scope.records, names.a), await findVersion(scope.records, names.b)];
      return {
        a: await measureVersion(scope, a),
        b: await measureVersion(scope, b),
        experiment: await experimentOn(scope, a, b),
      };
    }),
  };
}

function agentEntry(folders: Folders, root: string, name: string, settings: Settings): AgentEntry {
  let entry: AgentEntry = {
    name,
    scope: null,
    file: null,
    description: null,
    program: null,
    on: null,
    problem: null,
  };
  try {
    const { scope, file, description = null, program } = readAgent(folders, root, name);
    entry = { ...entry, scope, file, description, program: program?.name ?? null };
    const agent = resolveAgent(folders, root, name, settings.agentTrust);
    const { provider, name: model } = chooseModels(settings.model.files, { agent }).coder;
    return { ...entry, program: agent.program?.name ?? null, on: { provider, model } };
  } catch (error) {
    return { ...entry, problem: messageOf(error) };
  }
}

/** git knows a repository by its real path. The file itself may be a link, or gone. */
function realPathOf(cwd: string, file: string): string {
  const whole = path.resolve(realpathSync(cwd), file);
  const folder = path.dirname(whole);
  return existsSync(folder) ? path.join(realpathSync(folder), path.basename(whole)) : whole;
}
