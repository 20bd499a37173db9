import { openWorktree } from "../../features/editor/follow.ts";
import { sendEdits } from "../../features/editor/send.ts";
import { proposeWork } from "../../features/forge/pull-request.ts";
import { takeReview } from "../../features/forge/review.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { knownProject } from "../../services/settings.ts";
import { lookAtBranches } from "../../tasks/incoming/edits.ts";
import { driftOf, sync } from "../../tasks/sync.ts";
import type { Handlers } from "../connection.ts";
import { onTask } from "./on-task.ts";

/** Each one costs a git command. */
const NEWEST_MEASURED = 50;

export const BRANCH_HANDLERS = {
  "editor.open": ({ task }, connection) => onTask(connection, task, openWorktree),
  "editor.send": ({ task }, connection) =>
    onTask(connection, task, (job) => sendEdits(job, connection.caller)),
  "task.sync": ({ task, onto }, connection) =>
    onTask(connection, task, (job) => sync(job, onto, connection.caller)),
  "pull.open": ({ task, ...wishes }, connection) =>
    onTask(connection, task, (job) => proposeWork(job, wishes, connection.caller, connection.gone)),
  "pull.review": ({ task, again = false }, connection) =>
    onTask(connection, task, (job) => takeReview(job, again, connection.caller)),

  async "task.drift"({ task }, connection) {
    if (task !== undefined) return driftOf([await connection.job(task)]);
    const { journal, scheduler } = connection.engine;
    const project = knownProject(journal, await findRoot(connection.caller.cwd).catch(() => ""));
    const tasks = Object.values(journal.state.tasks).filter(
      (each) => each.project === project?.id && each.parent === null,
    );
    // The cockpit asks this from time to time, and so hears of the person's commits.
    await lookAtBranches(connection.engine, tasks);
    return driftOf(tasks.slice(-NEWEST_MEASURED).map(({ id }) => scheduler.jobOf(id)));
  },
} satisfies Partial<Handlers>;
