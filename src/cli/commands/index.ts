import type { Command } from "commander";
import { indexLines } from "../../protocol/present/reports.ts";
import { withProgress } from "../shared/index-queries.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

export function index(program: Command): void {
  program
    .command("index")
    .description("bring the repository's index up to date, vectors included")
    .addHelpText(...examples("pitwall index --status"))
    .option("--status", "only say how far it has got")
    .option("--rebuild", "throw it away and make it anew")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption & { status?: boolean; rebuild?: boolean }) => {
      const action = options.rebuild ? "rebuild" : options.status ? undefined : "wait";
      printReport(
        options,
        await withProgress((client) => client.request("index.status", { action })),
        indexLines,
      );
    });
}
