import type { Command } from "commander";
import { toolsLines } from "../../protocol/present/reports.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, printReport } from "../output.ts";

export function tools(program: Command): void {
  program
    .command("tools")
    .description("list the skills and MCP servers that agents get")
    .addHelpText(...examples("pitwall tools t3"))
    .argument("[task]", "show this task's, with each server's state and tools")
    .option(...JSON_OPTION)
    .action(async (task: string | undefined, options: JsonOption) => {
      printReport(options, await withEngine((client) => client.request("tools.list", { task })), toolsLines);
    });
}
