import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, printOutcome, TASK_ARGUMENT } from "../output.ts";

// The commands that take a task and nothing else.

export const interrupt = steering("interrupt", "stop the current reply or command now");
export const pause = steering("pause", "let the current step end, and start no other");
export const cancel = steering("cancel", "stop a task and its sandbox, and keep its work");
export const compact = steering("compact", "give an agent a new context window, with a summary");

function steering(
  name: "interrupt" | "pause" | "cancel" | "compact",
  description: string,
): (program: Command) => void {
  return (program) => {
    program
      .command(name)
      .description(description)
      .addHelpText(...examples(`pitwall ${name} t3`))
      .argument(...TASK_ARGUMENT)
      .option(...JSON_OPTION)
      .action(async (task: string, options: JsonOption) => {
        printOutcome(options, await withEngine((client) => client.request(`task.${name}`, { task })));
      });
  };
}
