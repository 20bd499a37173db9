import { z } from "zod";
import { Failure } from "../../../protocol/failure.ts";
import { PlanDraft } from "../../../protocol/values.ts";
import { parseJsonc } from "../../base/formats.ts";
import { shownPatch } from "../../services/git/patch.ts";
import { readableTrees } from "../../services/git/filter-records.ts";
import { replacePlan } from "../../tasks/answers.ts";
import { changesOf, lookAtBranches } from "../../tasks/incoming/edits.ts";
import { land, resolveLanding } from "../../tasks/landing.ts";
import { checkpointsOf, rewind } from "../../tasks/rewind.ts";
import type { Handlers } from "../connection.ts";
import { onTask, steer } from "./on-task.ts";

/** What a person does with a task's work: its plan, its diff, its checkpoints and its landing. */
export const WORK_HANDLERS = {
  async "plan.show"({ task }, connection) {
    const { plan, alias } = (await connection.job(task)).root;
    if (!plan || plan.entries.length === 0)
      throw new Failure(
        "failed",
        `${alias} has no plan${plan ? " yet" : ". `pitwall run --plan` starts a task with one"}.`,
      );
    const subtasks = plan.entries.map(({ id, title, detail, needs, check }) => ({
      id,
      title,
      detail,
      needs,
      check: check ?? "",
    }));
    return { setup: plan.setup, hosts: plan.hosts, subtasks };
  },

  "plan.replace": ({ task, json }, connection) =>
    steer(connection, task, (job) =>
      replacePlan(job, parsePlan(json), connection.caller.actor).then(() => []),
    ),

  async "task.diff"({ task: name }, connection) {
    const job = await connection.job(name);
    await lookAtBranches(connection.engine, [job.task]);
    const { store, task } = job;
    const { base, work } = await changesOf(job, () => job.workspace.latestCheckpoint());
    const shown = await shownPatch(store, ...(await readableTrees(store, base, work)));
    return { task: task.alias, base, commit: work, ...shown };
  },

  "task.checkpoints": async ({ task }, connection) =>
    (await checkpointsOf(await connection.job(task))).map(({ number, commit, after, at }) => ({
      number,
      commit,
      after,
      at,
    })),

  "task.rewind": ({ task, to }, connection) =>
    steer(connection, task, (job) => rewind(job, to, connection.caller.actor)),

  "task.land": ({ task, ...options }, connection) =>
    onTask(connection, task, (job) => land(job, options, connection.caller, connection.gone)),

  "task.resolve": ({ task }, connection) =>
    steer(connection, task, (job) => resolveLanding(job, connection.caller)),
} satisfies Partial<Handlers>;

function parsePlan(json: string): PlanDraft {
  const { value, badLine } = parseJsonc(json);
  if (badLine) throw new Failure("usage", `The plan is not valid JSON, at line ${badLine}.`);
  const { data, error } = PlanDraft.safeParse(value);
  if (error) throw new Failure("usage", z.prettifyError(error));
  return data;
}
