import { actOnAnswer, finish, switchMode } from "../../tasks/modes.ts";
import type { Handlers } from "../connection.ts";
import { steer } from "./on-task.ts";

export const PAIRING_HANDLERS = {
  "task.act": ({ task, ...wish }, connection) =>
    steer(connection, task, (job) => actOnAnswer(job, wish, connection.caller)),
  "task.finish": ({ task }, connection) => steer(connection, task, (job) => finish(job, connection.caller)),
  "task.switch": ({ task, mode }, connection) =>
    steer(connection, task, (job) => switchMode(job, mode, connection.caller)),
} satisfies Partial<Handlers>;
