import type { CommandName } from "../../../protocol/commands.ts";
import { hostEnv } from "../../../protocol/environment.ts";
import { Failure } from "../../../protocol/failure.ts";
import type { Access, Handlers } from "../connection.ts";
import { HANDLERS } from "../handlers/all.ts";
import { steer } from "../handlers/on-task.ts";
import { finish } from "../../tasks/modes.ts";
import { resume } from "../../tasks/steering.ts";
import { callerFor, explainNoKey } from "./environment.ts";

const AS_AT_THE_DESK = new Set<CommandName>([
  "subscribe",
  "panes.watch",
  "task.show",
  "task.memory",
  "task.diff",
  "task.interrupt",
  "task.pause",
  "task.cancel",
  "approval.answer",
  "task.accept",
  "remote.start",
]);

/** All that a phone may do. A new command is closed to it until it is named in this file. */
export function phoneAccess(device: string, mayAskNow: () => boolean): Access {
  const narrowed: Partial<Handlers> = {
    // Whatever the page says, it brings no folder and no variables, and cannot pass for another channel.
    hello({ protocol }, connection) {
      const env = hostEnv(connection.remote.environment);
      return HANDLERS.hello({ protocol, channel: `phone ${device}`, cwd: "/", env }, connection);
    },
    "task.log": (params, connection) => HANDLERS["task.log"]({ ...params, wait: false }, connection),
    "task.say": HANDLERS["remote.say"],
    "task.finish": ({ task }, connection) =>
      steer(connection, task, (job) =>
        finish(job, callerFor(job, connection.caller.actor)).catch(explainNoKey("status")),
      ),
    "task.resume"({ task, check }, connection) {
      if (check !== undefined)
        throw new Failure("usage", "A phone may not change a check. Do that at the desk.");
      return steer(connection, task, (job) =>
        resume(job, undefined, callerFor(job, connection.caller.actor)).catch(explainNoKey("status")),
      );
    },
  };
  return (command) => {
    if (!mayAskNow()) throw new Failure("failed", "Too many requests. Try again in a moment.");
    const handler = AS_AT_THE_DESK.has(command) ? HANDLERS[command] : narrowed[command];
    if (!handler) throw new Failure("usage", `A phone may not use "${command}". Do that at the desk.`);
    return handler;
  };
}
