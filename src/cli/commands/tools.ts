import type { Command } from "commander";
import { toolsLines } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

export function tools(program: Command): void {
  program
    .command("tools")
    .description("list the skills and MCP servers that agents get")
    .addHelpText(...examples("pitwall tools t3"))
    .argument("[task]", "show this task's, with each server's state and tools")
    .option(...JSON_OPTION)
    .action(async (task: string | undefined, options: JsonOption) => {
      printReport(options, await request("tools.list", { task }), toolsLines);
    });
}
