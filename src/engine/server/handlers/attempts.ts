import { Failure } from "../../../protocol/failure.ts";
import { isRacing } from "../../../protocol/kinds.ts";
import { isCoordinating } from "../../../protocol/plan.ts";
import { tipOf } from "../../services/git/base.ts";
import { pick } from "../../tasks/pick.ts";
import { prove } from "../../tasks/checks/proof.ts";
import { onTask } from "../../tasks/handlers.ts";
import type { ServerHandlers } from "../connection.ts";

// Commands that weigh a task's work by its tests, and choose among its attempts.

export const ATTEMPT_HANDLERS = {
  async "task.pick"({ task, attempt }, connection) {
    const { root } = await connection.job(task);
    return onTask(connection, root.id, (job) =>
      pick(job, attempt, connection.engine.scheduler, connection.caller),
    );
  },

  async "task.prove"({ task: name }, connection) {
    const job = await connection.job(name);
    const { task, kind, workspace } = job;
    if (kind.readOnly) throw new Failure(`${task.alias} is a question, and changes nothing.`);
    if (isRacing(task))
      throw new Failure(
        `${task.alias} has no result until you pick. \`pitwall pick ${task.alias}\` shows how each attempt's tests fare.`,
      );
    job.adoptEnvironment(connection.caller.env);
    const isSettled = task.state === "done" || isCoordinating(task);
    const { proof } = await prove(
      job,
      isSettled ? tipOf(task) : await workspace.latestCheckpoint(),
      connection.gone,
    );
    return { task: task.alias, ...proof };
  },
} satisfies Partial<ServerHandlers>;
