import type { Command } from "commander";
import { contextLines } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport, TASK_ARGUMENT } from "../shared/output.ts";

export function context(program: Command): void {
  program
    .command("context")
    .description("show what fills an agent's context window")
    .addHelpText(...examples("pitwall context t3"))
    .argument(...TASK_ARGUMENT)
    .option(...JSON_OPTION)
    .action(async (task: string, options: JsonOption) => {
      printReport(options, await request("task.context", { task }), contextLines);
    });
}
