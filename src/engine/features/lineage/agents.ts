import { isDeepStrictEqual } from "node:util";
import { createTwoFilesPatch } from "diff";
import type { VersionFigures } from "../../../protocol/commands/agents.ts";
import { UsageError } from "../../../protocol/failure.ts";
import { shortId } from "../../../protocol/present/lineage.ts";
import { AgentVersion, definitionOf } from "../../services/prompts.ts";
import { OverLimit } from "./attribution/scope.ts";
import type { Scope } from "./attribution/worker-pool.ts";
import type { Row } from "./warehouse/tables.ts";
import type { Records } from "./warehouse/team.ts";
import type { Warehouse } from "./warehouse/warehouse.ts";

// Agent versions in the warehouse: storing, finding, showing and comparing them.

/** How the name of a version ends while only a trial has run it, or only evals. An agent's own name has no space. */
const [PROPOSED, EVAL] = [" (proposed)", " (eval)"];

export function evalNameOf(agent: string, isProposed: boolean): string {
  return agent + (isProposed ? PROPOSED : EVAL);
}

/** What an eval tests of a version. It withholds memory and some tools, and a repository's skills are each case's own. */
export function testedPart({
  provider,
  model,
  effort,
  thinking,
  system,
  program,
}: AgentVersion): Partial<AgentVersion> {
  return { provider, model, effort, thinking, system, program };
}

export function storeVersion(
  warehouse: Warehouse,
  { id, agent, at }: { id: string; agent: string; at: string },
  version: AgentVersion,
): void {
  const rankOf = (name: string): number => (name.endsWith(PROPOSED) ? 0 : name.endsWith(EVAL) ? 1 : 2);
  const known = warehouse.get("agent_versions", id);
  if (known && rankOf(known.agent) >= rankOf(agent)) return;
  warehouse.put("agent_versions", [
    { id, agent, model: version.model, definition: JSON.stringify(version), created_at: at },
  ]);
}

/** By an agent's name, for its latest version, or by the start of a hash. */
export async function findVersion(records: Records, name: string): Promise<Row<"agent_versions">> {
  const latest = await latestVersion(records, name);
  if (latest) return latest;
  const [only, other] = /^[0-9a-f]{4,64}$/.test(name)
    ? await records.where("agent_versions", "id LIKE ? LIMIT 2", `${name}%`)
    : [];
  if (only && !other) return only;
  throw new UsageError(
    only
      ? `More than one version starts with ${name}. Give more of its hash.`
      : `No agent version is named "${name}". An agent gets its first when it runs, and \`pitwall agents\` lists them.`,
  );
}

/** One that an eval ran stands for the agent only if it is newer than that of its tasks, and differs in what was tested. */
async function latestVersion(records: Records, name: string): Promise<Row<"agent_versions"> | undefined> {
  const latest = "agent = ? ORDER BY created_at DESC LIMIT 1";
  const [used] = await records.where("agent_versions", latest, name);
  const [tried] = await records.where("agent_versions", latest, evalNameOf(name, false));
  if (!used || !tried) return used ?? tried;
  const isSame = isDeepStrictEqual(testedPart(definitionOf(used)), testedPart(definitionOf(tried)));
  return isSame || tried.created_at < used.created_at ? used : tried;
}

/** Such as "codex 0.177.4". Null for the built-in loop. */
export function programOf({ program }: AgentVersion): string | null {
  return program ? [program.name, program.version].filter(Boolean).join(" ") : null;
}

/** The whole version, laid out for reading and for diffs. */
export function versionText(row: Row<"agent_versions">): string {
  const version = definitionOf(row);
  const { model, effort, thinking, system, memory, skills, tools } = version;
  const sections = [
    ...(version.program ? [`program: ${programOf(version)}`] : []),
    `model: ${model}\neffort: ${effort ?? "default"}\nthinking: ${typeof thinking?.type === "string" ? thinking.type : "none"}`,
    `=== instructions\n${system.trim()}`,
    `=== memory\n${memory}`.trim(),
    ...skills.map(({ name, text }) => `=== skill ${name}\n${text.trim()}`),
    ...tools.map((tool) => {
      const description = typeof tool.description === "string" ? tool.description : "";
      const text =
        "input_schema" in tool
          ? `${description}\n${JSON.stringify(tool.input_schema)}`
          : JSON.stringify(tool);
      return `=== tool ${tool.name}\n${text}`;
    }),
  ];
  return `${sections.join("\n\n")}\n`;
}

export function diffVersions(a: Row<"agent_versions">, b: Row<"agent_versions">): string {
  const nameOf = ({ agent, id }: typeof a): string => `${agent} ${shortId(id)}`;
  return a.id === b.id ? "" : patchOf([nameOf(a), versionText(a)], [nameOf(b), versionText(b)]);
}

export function patchOf(from: [name: string, text: string], to: [name: string, text: string]): string {
  const patch = createTwoFilesPatch(from[0], to[0], from[1], to[1], undefined, undefined, { context: 3 });
  return patch.slice(patch.indexOf("--- "));
}

/** How a version has done in this repository. */
export async function measureVersion(scope: Scope, version: Row<"agent_versions">): Promise<VersionFigures> {
  const { records } = scope;
  const own = await records.where("sessions", "agent_version = ?", version.id);
  const worked = own.map((session) => session.task);
  const tasks: Row<"tasks">[] = [];
  for (const task of await records.among("tasks", "id", worked))
    if (await scope.owns(task.repository, task.base)) tasks.push(task);
  const ids = tasks.map(({ id }) => id);
  const sessions = await records.among("sessions", "task", ids);
  const byTask = new Map<string, Row<"sessions">[]>();
  for (const session of sessions.sort((a, b) => a.started_at.localeCompare(b.started_at)))
    byTask.set(session.task, [...(byTask.get(session.task) ?? []), session]);

  const finished = tasks.filter(({ id, state }) => {
    const taken = byTask.get(id) ?? [];
    // A task that has only picked an attempt would count that work again, at no cost.
    const hasWorked = taken.some(({ turns }) => turns > 0);
    // The outcome and cost of a task that was handed over are no one agent's.
    const isOneAgents = taken.every(({ agent }) => agent === taken[0]?.agent);
    const isOwn = hasWorked && isOneAgents && taken.at(-1)?.agent_version === version.id;
    return ["done", "failed"].includes(state) && isOwn;
  });
  // From a task's own sessions, since a planned task's totals hold its subtasks' too.
  const totals = (of: "usd" | "turns"): number[] =>
    finished.flatMap(({ id }) => {
      const values = (byTask.get(id) ?? []).map((session) => session[of]);
      return values.every((value) => value !== null) ? [sum(values)] : [];
    });
  const checked = finished.filter(({ check_command }) => check_command !== null);
  const ratings = (await records.among("ratings", "task", ids)).filter(
    (one) => one.agent_version === version.id,
  );
  const [since = version.created_at] = tasks.map(({ created_at }) => created_at).sort();
  const { written, surviving, unattributed } = await scope
    .inWorker("survivalOf", { tasks: ids, sessions: own.map(({ id }) => id), since })
    .catch((error: unknown) => {
      if (error instanceof OverLimit) return { written: 0, surviving: 0, unattributed: null };
      throw error;
    });
  return {
    ...{ version: version.id, agent: version.agent },
    ...{ tasks: finished.length, turnsPerTask: mean(totals("turns")) },
    ...{ pricedTasks: totals("usd").length, usdPerTask: mean(totals("usd")) },
    ...{ checkedTasks: checked.length, verifiedRate: mean(checked.map(({ verified }) => verified)) },
    ...{ writtenLines: written, survivingRate: written > 0 ? surviving / written : null },
    unattributedFiles: unattributed,
    ...{ ratings: ratings.length, score: mean(ratings.map(({ score }) => score)) },
  };
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

export function mean(values: number[]): number | null {
  return values.length > 0 ? sum(values) / values.length : null;
}
