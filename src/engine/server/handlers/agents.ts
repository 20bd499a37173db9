import { messageOf } from "../../../protocol/failure.ts";
import type { AgentsReport } from "../../../protocol/commands/agents.ts";
import { figuresOf } from "../../features/lineage/agents/compare.ts";
import { agentNames, readAgent } from "../../services/agents.ts";
import { diffVersions, findVersion, versionText } from "../../features/lineage/agents/versions.ts";
import { findRoot } from "../../services/git/checkout.ts";
import type { Handlers } from "../connection.ts";
import { inScope } from "./lineage.ts";

export const AGENT_HANDLERS = {
  async "agents.list"(_params, { engine: { folders, lineage }, caller }) {
    const root = await findRoot(caller.cwd);
    const agents = agentNames(folders, root).map((name): AgentsReport["agents"][number] => {
      try {
        const { scope, file, description = null } = readAgent(folders, root, name);
        return { name, scope, file, description, problem: null };
      } catch (error) {
        return { name, scope: null, file: null, description: null, problem: messageOf(error) };
      }
    });
    const versions = (await lineage.current()).all<AgentsReport["versions"][number]>(
      `SELECT id, agent, model, created_at AS at,
         (SELECT count(*) FROM sessions WHERE agent_version = agent_versions.id) AS sessions
       FROM agent_versions ORDER BY created_at DESC`,
    );
    return { agents, versions };
  },

  "agents.show": ({ version }, connection) =>
    inScope(connection, async ({ records }) => {
      const found = await findVersion(records, version);
      return { version: found.id, text: versionText(found) };
    }),

  "agents.diff": (names, connection) =>
    inScope(connection, async ({ records }) => {
      const [a, b] = [await findVersion(records, names.a), await findVersion(records, names.b)];
      return { a: a.id, b: b.id, patch: diffVersions(a, b) };
    }),

  "agents.compare": ({ a, b }, connection) =>
    inScope(connection, async (scope) => ({
      a: await figuresOf(scope, await findVersion(scope.records, a)),
      b: await figuresOf(scope, await findVersion(scope.records, b)),
    })),
} satisfies Partial<Handlers>;
