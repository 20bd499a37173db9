import { createTwoFilesPatch } from "diff";
import { Failure } from "../../../../protocol/failure.ts";
import { shortId } from "../../../../protocol/present/lineage.ts";
import { AgentVersion } from "../../../services/prompts.ts";
import type { Warehouse } from "../warehouse/local.ts";
import type { Records } from "../warehouse/records.ts";
import type { Row } from "../warehouse/tables.ts";

export function storeVersion(
  warehouse: Warehouse,
  { id, agent, at }: { id: string; agent: string; at: string },
  version: AgentVersion,
): void {
  if (warehouse.get("agent_versions", id)) return;
  warehouse.put("agent_versions", [
    { id, agent, model: version.model, definition: JSON.stringify(version), created_at: at },
  ]);
}

/** By an agent's name, for its latest version, or by the start of a hash. */
export async function findVersion(records: Records, name: string): Promise<Row<"agent_versions">> {
  const [latest] = await records.where("agent_versions", "agent = ? ORDER BY created_at DESC LIMIT 1", name);
  if (latest) return latest;
  const [only, other] = /^[0-9a-f]{4,64}$/.test(name)
    ? await records.where("agent_versions", "id LIKE ? LIMIT 2", `${name}%`)
    : [];
  if (only && !other) return only;
  throw new Failure(
    "usage",
    only
      ? `More than one version starts with ${name}. Give more of its hash.`
      : `No agent version is named "${name}". An agent gets its first when it runs, and \`pitwall agents\` lists them.`,
  );
}

export function definitionOf({ definition }: Row<"agent_versions">): AgentVersion {
  return AgentVersion.parse(JSON.parse(definition));
}

/** The whole version, laid out for reading and for diffs. */
export function versionText(row: Row<"agent_versions">): string {
  const { model, effort, thinking, system, memory, skills, tools } = definitionOf(row);
  const sections = [
    `model: ${model}\neffort: ${effort ?? "default"}\nthinking: ${thinking?.type ?? "none"}`,
    `=== instructions\n${system.trim()}`,
    `=== memory\n${memory}`.trim(),
    ...skills.map(({ name, text }) => `=== skill ${name}\n${text.trim()}`),
    ...tools.map(
      (tool) =>
        `=== tool ${tool.name}\n${"input_schema" in tool ? `${tool.description ?? ""}\n${JSON.stringify(tool.input_schema)}` : JSON.stringify(tool)}`,
    ),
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
