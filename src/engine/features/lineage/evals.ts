// Eval runs in the warehouse, and what they say of two agent versions.
import { hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Experiment } from "../../../protocol/commands/agents.ts";
import { pairedDifference } from "../../../protocol/eval-report.ts";
import { type EvalRun, spentByRun } from "../../../protocol/evals.ts";
import { Git } from "../../services/git/git.ts";
import type { Journal } from "../../services/journal/journal.ts";
import { AgentVersion, definitionOf } from "../../services/prompts.ts";
import { evalNameOf, mean, storeVersion, testedPart } from "./agents.ts";
import { repositoryOf } from "./attribution/scope.ts";
import type { Scope } from "./attribution/worker-pool.ts";
import { type Row, timeOf } from "./warehouse/tables.ts";
import type { Warehouse } from "./warehouse/warehouse.ts";

type Result = Row<"eval_results">;

/** Writes the runs that have changed. */
export async function recordEvals(journal: Journal, warehouse: Warehouse): Promise<void> {
  for (const run of Object.values(journal.state.evals)) {
    const [mark, digest] = [`eval ${run.id}`, hash("sha256", JSON.stringify(run))];
    if (warehouse.mark(mark) === digest) continue;
    const repository =
      warehouse.get("eval_runs", run.id)?.repository ?? (await repositoryOf(new Git(run.root)));
    warehouse.atomically(() => {
      recordRun(journal, warehouse, run, repository);
      warehouse.setMark(mark, digest);
    });
  }
}

function recordRun({ state, blobs }: Journal, warehouse: Warehouse, run: EvalRun, repository: string): void {
  const startedAt = timeOf(run.startedAt);
  warehouse.put("eval_runs", [
    {
      ...{ id: run.id, alias: run.alias, repository, file: run.file },
      ...{ cases: run.cases.length, agents: run.agents.length, budget: run.usd },
      usd: run.results.some(({ usd }) => usd === null) ? null : spentByRun(state, run.id),
      ...{ started_at: startedAt, updated_at: timeOf(run.updatedAt) },
    },
  ]);
  for (const [place, { agent, model, proposed }] of run.agents.entries()) {
    const own = run.results.filter((result) => result.agent === place);
    for (const id of new Set(own.flatMap(({ version }) => version ?? []))) {
      const version = AgentVersion.parse(blobs.get(id));
      storeVersion(warehouse, { id, agent: evalNameOf(agent, proposed), at: startedAt }, version);
    }
    const rows = own.map(({ case: name, version, outcome, reason, task, usd, turns, seconds }) => ({
      ...{ id: `${run.id}:${place}:${name}`, run: run.id, case_id: name, place },
      ...{ agent, proposed: Number(proposed), model, agent_version: version },
      ...{ outcome, reason, task_alias: task?.alias ?? null, usd, turns, seconds },
    }));
    warehouse.put("eval_results", rows);
  }
}

/**
 * Pairs the two versions' results within each run of this repository. A case counts once, by its latest pair, since
 * repeats of it are not independent. Null if no run gave a case to both.
 */
export async function experimentOn(
  scope: Scope,
  a: Row<"agent_versions">,
  b: Row<"agent_versions">,
): Promise<Experiment | null> {
  const parts = [a, b].map((row) => testedPart(definitionOf(row)));
  if (isDeepStrictEqual(parts[0], parts[1])) return null;
  const { records } = scope;
  const runs = await records.where("eval_runs", "repository = ?", await scope.repository);
  const ids = runs.sort((one, other) => one.started_at.localeCompare(other.started_at)).map(({ id }) => id);
  const graded = (await records.among("eval_results", "run", ids)).filter(
    ({ outcome }) => outcome === "solved" || outcome === "failed",
  );
  const tried = graded.flatMap((result) => result.agent_version ?? []);
  const sides = new Map<string | null, number>();
  for (const row of await records.among("agent_versions", "id", tried)) {
    const own = testedPart(definitionOf(row));
    const side = parts.findIndex((part) => isDeepStrictEqual(part, own));
    sides.set(row.id, side);
  }

  const latest = new Map<string, { run: string; a: Result; b: Result }>();
  for (const { id, alias } of runs) {
    const resultsOf = (side: number): Result[] =>
      graded
        .filter((result) => result.run === id && sides.get(result.agent_version) === side)
        .sort((one, other) => one.place - other.place);
    const firsts = new Map(resultsOf(0).map((result) => [result.case_id, result]));
    for (const second of resultsOf(1)) {
      const first = firsts.get(second.case_id);
      if (first) latest.set(second.case_id, { run: alias, a: first, b: second });
    }
  }
  const pairs = [...latest.values()];
  if (pairs.length === 0) return null;
  const differing = pairs.filter((pair) => pair.a.outcome !== pair.b.outcome);
  const onlyA = differing.filter((pair) => pair.a.outcome === "solved").length;
  return {
    runs: [...new Set(pairs.map(({ run }) => run))],
    a: figuresOf(pairs.map((pair) => pair.a)),
    b: figuresOf(pairs.map((pair) => pair.b)),
    ...pairedDifference(pairs.length, onlyA, differing.length - onlyA),
  };
}

function figuresOf(results: Result[]): Experiment["a"] {
  const costs = results.map(({ usd }) => usd);
  return {
    solved: results.filter(({ outcome }) => outcome === "solved").length,
    usdPerCase: costs.every((usd) => usd !== null) ? mean(costs) : null,
    turnsPerCase: mean(results.map(({ turns }) => turns)) ?? 0,
  };
}
