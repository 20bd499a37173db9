import type { PlanEntry } from "../../../protocol/plan.ts";
import { judgeCommand, type Policy } from "../../services/policy/judge.ts";

const MAX_SUBTASKS = 200;

type Subtask = Pick<PlanEntry, "id" | "needs" | "check">;

/** Why a plan cannot be run, a sentence for each fault. */
export async function planProblems(
  subtasks: Subtask[],
  setup: string | null,
  policy: Policy,
): Promise<string[]> {
  if (subtasks.length === 0) return ["The plan has no subtask."];
  if (subtasks.length > MAX_SUBTASKS) return [`The plan has over ${MAX_SUBTASKS} subtasks.`];
  const ids = subtasks.map(({ id }) => id);
  const problems = subtasks.flatMap(({ id, needs, check }, index) => [
    ...(/^[\w.-]{1,60}$/.test(id)
      ? []
      : [`The id "${id}" must be up to 60 letters, digits, dots, dashes and underscores.`]),
    ...(ids.indexOf(id) < index ? [`The id ${id} is used twice.`] : []),
    ...(check?.trim() === "" ? [`${id} has no check.`] : []),
    ...needs.filter((need) => !ids.includes(need)).map((need) => `${id} needs ${need}, an unknown id.`),
  ]);
  const cycle = findCycle(subtasks);
  if (cycle) problems.push(`The plan has a cycle: ${cycle.join(" needs ")}.`);

  // The engine runs these unasked, so they are held to what `auto` mode would let through.
  for (const command of new Set([setup, ...subtasks.map(({ check }) => check)])) {
    const verdict = command ? await judgeCommand(command, { ...policy, mode: "auto" }) : null;
    if (verdict?.decision === "deny")
      problems.push(`\`${command}\` cannot be a check or the set-up: ${verdict.reason}`);
  }
  return problems;
}

function findCycle(subtasks: Subtask[]): string[] | undefined {
  const needsOf = new Map(subtasks.map(({ id, needs }) => [id, needs]));
  const cleared = new Set<string>();
  function visit(id: string, path: string[]): string[] | undefined {
    if (path.includes(id)) return [...path.slice(path.indexOf(id)), id];
    if (cleared.has(id)) return undefined;
    for (const need of needsOf.get(id) ?? []) {
      const cycle = visit(need, [...path, id]);
      if (cycle) return cycle;
    }
    cleared.add(id);
    return undefined;
  }
  return subtasks.map(({ id }) => visit(id, [])).find(Boolean);
}
