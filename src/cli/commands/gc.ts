import type { Command } from "commander";
import { gcLines } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

export function gc(program: Command): void {
  program
    .command("gc")
    .description("free finished tasks' workspaces, and what deleted projects left; work stays")
    .addHelpText(...examples("pitwall gc --dry-run"))
    .option("-n, --dry-run", "only list what would go, with sizes")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption & { dryRun?: boolean }) => {
      const report = await request("gc", { dryRun: options.dryRun });
      printReport(options, report, gcLines);
    });
}
