import { exportTask } from "../../features/sharing/export.ts";
import { importTask } from "../../features/sharing/import.ts";
import type { Handlers } from "../connection.ts";

export const SHARING_HANDLERS = {
  "task.export": async (params, connection) =>
    exportTask(await connection.job(params.task), params, connection.caller),
  "task.import": (params, { engine, caller }) => importTask(engine, params, caller),
} satisfies Partial<Handlers>;
