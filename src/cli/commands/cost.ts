import type { Command } from "commander";
import { costLines } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

export function cost(program: Command): void {
  program
    .command("cost")
    .description("show tokens, dollars and each cache miss")
    .addHelpText(...examples("pitwall cost t3"))
    .argument("[task]", "a task; by default, all of this project's")
    .option(...JSON_OPTION)
    .action(async (task: string | undefined, options: JsonOption) => {
      printReport(options, await request("cost", { task }), costLines);
    });
}
