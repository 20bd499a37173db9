import type { Command } from "commander";
import { journalLines, whyLines } from "../../protocol/lineage-lines.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, printReport, tell } from "../output.ts";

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
      for (const notice of answer.notices) tell(notice, "yellow");
    });
}

export function journal(program: Command): void {
  program
    .command("journal")
    .description("show what each finished session tried, what failed and what it learnt")
    .addHelpText(...examples("pitwall journal t3"))
    .argument("[task]", "a task; by default, this project's latest sessions")
    .option(...JSON_OPTION)
    .action(async (task: string | undefined, options: JsonOption) => {
      printReport(
        options,
        await withEngine((client) => client.request("lineage.journal", { task })),
        journalLines,
      );
    });
}
