import { type AddCommand, defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printOutcome } from "../shared/output.ts";

// The commands that take a task and nothing else.

export const interrupt = steering("interrupt", "stop the current reply or command now");
export const pause = steering("pause", "let the current step end, and start no other");
export const cancel = steering("cancel", "stop a task and its sandbox, and keep its work");
export const compact = steering("compact", "give an agent a new context window, with a summary");
export const pair = switching("pair", "pairing", "have a task give the turn back to you at each reply");
export const handoff = switching("handoff", "hands-off", "let a pairing task go on and finish by itself");

function steering(name: "interrupt" | "pause" | "cancel" | "compact", description: string): AddCommand {
  return defineCommand({
    description,
    examples: [`pitwall ${name} t3`],
    arguments: TASK_ARGUMENT,
    async run(options, task: string) {
      printOutcome(options, await request(`task.${name}`, { task }));
    },
  });
}

function switching(name: string, mode: "pairing" | "hands-off", description: string): AddCommand {
  return defineCommand({
    description,
    examples: [`pitwall ${name} t3`],
    arguments: TASK_ARGUMENT,
    async run(options, task: string) {
      const outcome = await request("task.switch", { task, mode });
      printOutcome(options, outcome, `${outcome.task.id} is ${mode}, and ${outcome.task.state}.`);
    },
  });
}
