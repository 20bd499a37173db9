import type { Command } from "commander";
import { whyLines } from "../../protocol/present/lineage.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, printReport, tellNotices } from "../output.ts";

export function why(program: Command): void {
  program
    .command("why")
    .description("show the task, session, turn and agent version behind a line or a commit")
    .addHelpText(...examples("pitwall why src/router.ts:42", "pitwall why HEAD~2"))
    .argument("<target>", "FILE:LINE, or a commit")
    .option("--at <revision>", "read the file as it is at this commit or tag")
    .option(...JSON_OPTION)
    .action(async (target: string, options: JsonOption & { at?: string }) => {
      const answer = await withEngine((client) => client.request("why", { target, at: options.at }));
      printReport(options, answer, whyLines);
      tellNotices(answer.notices);
    });
}
