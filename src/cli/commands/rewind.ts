import { checkpointLines } from "../../protocol/present/reports.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { printOutcome, printReport } from "../shared/output.ts";

export const rewind = defineCommand<{ to?: number; list?: boolean }>({
  description: "take files and conversation back to a checkpoint",
  examples: ["pitwall rewind t3 --list", "pitwall rewind t3 --to 4"],
  arguments: TASK_ARGUMENT,
  options: {
    "--to <number>": { description: "by default, the one before the last change", parse: Number },
    "--list": "only show the checkpoints",
  },
  run: (options, task: string) =>
    withEngine(async (client) => {
      if (options.list)
        return printReport(options, await client.request("task.checkpoints", { task }), checkpointLines);
      const outcome = await client.request("task.rewind", { task, to: options.to });
      printOutcome(options, outcome, outcome.task.reason ?? "");
    }),
});
