import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { JSON_OPTION, type JsonOption, printOutcome, TASK_ARGUMENT } from "../output.ts";
import { textArgument } from "../text-argument.ts";

export function say(program: Command): void {
  program
    .command("say")
    .description("send an instruction; reopens a finished task")
    .argument(...TASK_ARGUMENT)
    .argument("<text...>", "the instruction, or - to read it from standard input")
    .option(...JSON_OPTION)
    .action(async (task: string, words: string[], options: JsonOption) => {
      const text = await textArgument(words);
      const outcome = await withEngine((client) => client.request("task.say", { task, text }));
      printOutcome(
        options,
        outcome,
        `${outcome.task.id} is ${outcome.task.state}, and gets the message at its next turn.`,
      );
    });
}
