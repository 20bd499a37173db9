import type { Command } from "commander";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printOutcome, TASK_ARGUMENT } from "../shared/output.ts";

export function archive(program: Command): void {
  program
    .command("archive")
    .description("take a finished task off the lists, and free its workspace")
    .addHelpText(...examples("pitwall archive t3", "pitwall archive t3 --undo"))
    .argument(...TASK_ARGUMENT)
    .option("--undo", "put it back on the lists")
    .option(...JSON_OPTION)
    .action(async (task: string, options: JsonOption & { undo?: boolean }) => {
      const outcome = await request("task.archive", { task, undo: options.undo });
      const { id, archived } = outcome.task;
      const sentence = archived
        ? `Archived ${id}. \`pitwall status --archived\` lists it, and a message reopens it.`
        : `${id} is on the lists.`;
      printOutcome(options, outcome, sentence);
    });
}
