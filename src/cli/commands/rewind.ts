import type { Command } from "commander";
import { checkpointLines } from "../../protocol/present/reports.ts";
import { withEngine } from "../shared/connect.ts";
import {
  examples,
  JSON_OPTION,
  type JsonOption,
  printOutcome,
  printReport,
  TASK_ARGUMENT,
} from "../shared/output.ts";

export function rewind(program: Command): void {
  program
    .command("rewind")
    .description("take files and conversation back to a checkpoint")
    .addHelpText(...examples("pitwall rewind t3 --list", "pitwall rewind t3 --to 4"))
    .argument(...TASK_ARGUMENT)
    .option("--to <number>", "by default, the one before the last change", Number)
    .option("--list", "only show the checkpoints")
    .option(...JSON_OPTION)
    .action((task: string, options: JsonOption & { to?: number; list?: boolean }) =>
      withEngine(async (client) => {
        if (options.list)
          return printReport(options, await client.request("task.checkpoints", { task }), checkpointLines);
        const outcome = await client.request("task.rewind", { task, to: options.to });
        printOutcome(options, outcome, outcome.task.reason ?? "");
      }),
    );
}
