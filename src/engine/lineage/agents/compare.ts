import type { VersionFigures } from "../../../protocol/lineage/agents.ts";
import type { Git } from "../../repo/git.ts";
import { Change } from "../attribution/change.ts";
import { fingerprint } from "../attribution/fingerprints.ts";
import { linesOf, readObjects } from "../attribution/objects.ts";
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
  const { written, surviving } = await survivalOf(scope, tasks, new Set(own.map(({ id }) => id)));
  return {
    ...{ version: version.id, agent: version.agent },
    ...{ tasks: finished.length, turnsPerTask: mean(totals("turns")) },
    ...{ pricedTasks: totals("usd").length, usdPerTask: mean(totals("usd")) },
    ...{ checkedTasks: checked.length, verifiedRate: mean(checked.map(({ verified }) => verified)) },
    ...{ writtenLines: written, survivingRate: written > 0 ? surviving / written : null },
    ...{ ratings: ratings.length, score: mean(ratings.map(({ score }) => score)) },
  };
}

/** Of the lines with words that these sessions delivered, how many HEAD has. */
async function survivalOf(
  { git, records }: Scope,
  tasks: Row<"tasks">[],
  sessions: Set<string>,
): Promise<{ written: number; surviving: number }> {
  const rows = await records.among(
    "changes",
    "task",
    tasks.map(({ id }) => id),
  );
  const [since] = tasks.map(({ created_at }) => created_at).sort();
  const renames = since && rows.length > 0 ? await renamesSince(git, since) : [];
  const namesOf = (path: string): string[] => [
    renames.reduce((name, [from, to]) => (name === from ? to : name), path),
    path,
  ];
  const paths = [...new Set(rows.flatMap(({ path }) => namesOf(path)))];
  const contents = await readObjects(
    git,
    paths.map((path) => `HEAD:${path}`),
  );
  const files = new Map(paths.map((path, i) => [path, linesOf(contents[i]).map(fingerprint)]));

  let [written, surviving] = [0, 0];
  for (const row of rows) {
    const change = new Change(row);
    const own = change.evidence.filter((index) => sessions.has(change.writerAt(index)?.session ?? ""));
    const found = [...new Set(namesOf(row.path))].map((name) => change.placesIn(files.get(name) ?? []));
    written += own.length;
    surviving += own.filter((index) => found.some((places) => places.has(index))).length;
  }
  return { written, surviving };
}

/** The oldest first. */
async function renamesSince(git: Git, since: string): Promise<[string, string][]> {
  const flags = ["-z", "-M", "--diff-filter=R", "--name-status", "--format=", "--no-show-signature"];
  const fields = (await git.ask(["log", "--reverse", `--since=${since}`, ...flags]))?.split("\0") ?? [];
  return fields.flatMap((_, i): [string, string][] =>
    i % 3 === 2 ? [[fields[i - 1] ?? "", fields[i] ?? ""]] : [],
  );
}

function sum(values: number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

function mean(values: number[]): number | null {
  return values.length > 0 ? sum(values) / values.length : null;
}
