import { archive, unarchive } from "../../features/cleanup/archive.ts";
import { collectGarbage } from "../../features/cleanup/gc.ts";
import { deletions } from "../../features/cleanup/keep-tidy.ts";
import { remove } from "../../features/cleanup/remove.ts";
import type { Handlers } from "../connection.ts";
import { steer } from "./on-task.ts";

// Whatever deletes a workspace takes its turn, so that no two of them open the same one.

export const TIDYING_HANDLERS = {
  "task.archive": ({ task, undo }, connection) =>
    steer(connection, task, (job) =>
      undo
        ? unarchive(job, connection.caller.actor)
        : deletions.run(() => archive(job, connection.caller.actor)),
    ),
  "task.remove": (params, connection) =>
    deletions.run(async () =>
      remove(connection.engine, await connection.job(params.task), params, connection.caller.actor),
    ),
  gc: ({ dryRun = false }, { engine }) => deletions.run(() => collectGarbage(engine, dryRun)),
} satisfies Partial<Handlers>;
