import type { Command } from "commander";
import { commandLine } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

const NONE =
  "There are no custom commands. A file .pitwall/commands/NAME.md makes /NAME, and `pitwall init` takes over Claude Code's.";

export function commands(program: Command): void {
  program
    .command("commands")
    .description("list the custom commands that a goal or a message can start with")
    .addHelpText(...examples("pitwall commands"))
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      printReport(options, await request("commands.list", {}), (list) => [
        ...(list.commands.length > 0 ? list.commands.map(commandLine) : [NONE]),
        ...list.skipped.map(({ from, what, reason }) => `Skipped ${what} in ${from}: ${reason}`),
      ]);
    });
}
