import { inTurn } from "../../base/locks.ts";
import { archive, unarchive } from "../../features/cleanup/archive.ts";
import { remove } from "../../features/cleanup/remove.ts";
import { collectGarbage } from "../../features/cleanup/gc.ts";
import type { Handlers } from "../connection.ts";
import { steer } from "./on-task.ts";

// Whatever deletes a workspace takes its turn, so that no two of them open the same one.

export const TIDYING_HANDLERS = {
  "task.archive": ({ task, undo }, connection) =>
    steer(connection, task, (job) =>
      undo
        ? unarchive(job, connection.caller.actor)
        : inTurn("gc", () => archive(job, connection.caller.actor)),
    ),
  "task.remove": (params, connection) =>
    inTurn("gc", async () => remove(await connection.job(params.task), params, connection.caller.actor)),
  gc: ({ dryRun = false }, { engine }) => inTurn("gc", () => collectGarbage(engine, dryRun)),
} satisfies Partial<Handlers>;
