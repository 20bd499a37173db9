import type { Command } from "commander";
import { whyLines } from "../../protocol/present/lineage.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printNotices, printReport } from "../shared/output.ts";

export function why(program: Command): void {
  program
    .command("why")
    .description("show the task, session, turn and agent version behind a line or a commit")
    .addHelpText(...examples("pitwall why src/router.ts:42", "pitwall why HEAD~2"))
    .argument("<target>", "FILE:LINE, or a commit")
    .option("--at <revision>", "read the file as it is at this commit or tag")
    .option(...JSON_OPTION)
    .action(async (target: string, options: JsonOption & { at?: string }) => {
      const answer = await request("why", { target, at: options.at });
      printReport(options, answer, whyLines);
      printNotices(answer.notices);
    });
}
