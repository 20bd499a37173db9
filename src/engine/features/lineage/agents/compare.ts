import type { VersionFigures } from "../../../../protocol/commands/agents.ts";
import { OverLimit } from "../attribution/limits.ts";
import type { Scope } from "../scope.ts";
import type { Row } from "../warehouse/tables.ts";

/** How a version has done in this repository. */
export async function figuresOf(scope: Scope, version: Row<"agent_versions">): Promise<VersionFigures> {
  const { records } = scope;
  const own = await records.where("sessions", "agent_version = ?", version.id);
  const tasks: Row<"tasks">[] = [];
  for (const task of await records.among(
    "tasks",
    "id",
    own.map((session) => session.task),
  ))
    if (await scope.owns(task.repository, task.base)) tasks.push(task);
  const ids = tasks.map(({ id }) => id);
  const sessions = await records.among("sessions", "task", ids);
  const byTask = new Map<string, Row<"sessions">[]>();
  for (const session of sessions.sort((a, b) => a.started_at.localeCompare(b.started_at)))
    byTask.set(session.task, [...(byTask.get(session.task) ?? []), session]);

  const finished = tasks.filter(
    ({ id, state }) =>
      ["done", "failed"].includes(state) && byTask.get(id)?.at(-1)?.agent_version === version.id,
  );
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

function mean(values: number[]): number | null {
  return values.length > 0 ? sum(values) / values.length : null;
}
