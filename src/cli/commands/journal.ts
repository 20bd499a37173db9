import type { Command } from "commander";
import { journalLines } from "../../protocol/present/lineage.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

export function journal(program: Command): void {
  program
    .command("journal")
    .description("show what each finished session tried, what failed and what it learnt")
    .addHelpText(...examples("pitwall journal t3"))
    .argument("[task]", "a task; by default, this project's latest sessions")
    .option(...JSON_OPTION)
    .action(async (task: string | undefined, options: JsonOption) => {
      printReport(options, await request("lineage.journal", { task }), journalLines);
    });
}
