import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printOutcome } from "../shared/output.ts";

export const archive = defineCommand<{ undo?: boolean }>({
  description: "take a finished task off the lists, and free its workspace",
  examples: ["pitwall archive t3", "pitwall archive t3 --undo"],
  arguments: TASK_ARGUMENT,
  options: { "--undo": "put it back on the lists" },
  async run(options, task: string) {
    const outcome = await request("task.archive", { task, undo: options.undo });
    const { id, archived } = outcome.task;
    const sentence = archived
      ? `Archived ${id}. \`pitwall status --archived\` lists it, and a message reopens it.`
      : `${id} is on the lists.`;
    printOutcome(options, outcome, sentence);
  },
});
