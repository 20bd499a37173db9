import type { Removal } from "../../protocol/commands/work.ts";
import { Failure } from "../../protocol/failure.ts";
import { removalLines } from "../../protocol/present/reports.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { printNotices, printReport, printStderr } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";

export const rm = defineCommand<{ force?: boolean; dryRun?: boolean }>({
  description: "delete a finished task; its branch and lineage stay",
  examples: ["pitwall rm t3 --dry-run"],
  arguments: TASK_ARGUMENT,
  options: {
    "-f, --force": "even if work would be lost",
    "-n, --dry-run": "only say what would go and what would stay",
  },
  run: (options, task: string) =>
    withEngine(async (client) => {
      const { force, dryRun, json } = options;
      let removal = await client.request("task.remove", { task, force, dryRun });
      const asks = !removal.removed && !dryRun && !json && hasTerminal();
      if (asks) {
        printStderr(describe(removal).join("\n"), "yellow");
        if (await confirm(`Remove ${removal.task} all the same?`))
          removal = await client.request("task.remove", { task: removal.task, force: true });
      }
      printReport(options, removal, () =>
        asks ? describe(removal).slice(0, Number(removal.removed)) : describe(removal),
      );
      printNotices(removal.notices);
      if (!removal.removed && !dryRun)
        throw new Failure(
          `Nothing was removed, as work would be lost. Keep it with \`pitwall archive ${removal.task}\`, or add --force.`,
        );
    }),
});

function describe(removal: Removal): string[] {
  const heading = removal.removed ? `Removed ${removal.task}.` : `If ${removal.task} is removed:`;
  return [heading, ...removalLines(removal).map((line) => `  ${line}`)];
}
