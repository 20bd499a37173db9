import { onTask } from "../../tasks/handlers.ts";
import { addComment, editComment, placeComments, sendReview } from "../../tasks/review/comments.ts";
import { drop, restore } from "../../tasks/review/drop.ts";
import { lookEvents, pathFromRoot, sidesOf } from "../../tasks/review/look.ts";
import type { ServerHandlers } from "../connection.ts";

// Commands for reviewing a task's changes.

export const CHANGES_HANDLERS = {
  "changes.comments": async ({ task, seen }, connection) => placeComments(await connection.job(task), seen),

  async "changes.comment"({ task, seen, fromCwd, text, path, line, side }, connection) {
    const job = await connection.job(task);
    const file = fromCwd ? pathFromRoot(job, connection.caller.cwd, path) : path;
    return addComment(job, { path: file, line, side }, text, seen);
  },

  async "changes.edit"({ task, id, text }, connection) {
    editComment(await connection.job(task), id, text);
    return null;
  },

  "changes.send": (params, connection) =>
    onTask(connection, params.task, (job) => sendReview(job, params, connection.caller)),

  async "changes.mark"({ task, files, viewed }, connection) {
    const job = await connection.job(task);
    job.journal.append({ type: "files.viewed", task: job.task.id, files, viewed });
    return null;
  },

  async "changes.look"({ task, ...seen }, connection) {
    const job = await connection.job(task);
    job.journal.append(...(await lookEvents(job, await sidesOf(job, seen))));
    return null;
  },

  "changes.drop": (params, connection) =>
    onTask(connection, params.task, (job) => drop(job, params, connection)),

  "changes.restore": ({ task }, connection) => onTask(connection, task, (job) => restore(job, connection)),
} satisfies Partial<ServerHandlers>;
