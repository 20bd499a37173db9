import { UsageError } from "../../protocol/failure.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, followAndReport, lastEventOf } from "../shared/detach.ts";
import { print, printNotices, printOutcome, styled } from "../shared/output.ts";

export const drop = defineCommand<DetachOption & { undo?: boolean; dryRun?: boolean }>({
  description: "take files or hunks out of a task's work, and check it again",
  examples: [
    "pitwall drop t3 scratch.txt package-lock.json",
    "pitwall drop t3 src/app.ts:40",
    "pitwall drop t3 --undo",
  ],
  arguments: {
    ...TASK_ARGUMENT,
    "[paths...]": "a file, a folder, or PATH:LINE for the hunk that has that line",
  },
  options: {
    "--dry-run": "only show what would go",
    "--undo": { description: "put back what was last dropped", conflicts: "dryRun" },
    ...DETACH_OPTION,
  },
  async run(options, task: string, paths: string[]) {
    const { undo, dryRun } = options;
    if (undo && paths.length > 0)
      throw new UsageError("--undo puts back the whole of the last drop. Name no path.");
    await withEngine(async (client) => {
      if (dryRun) {
        const { summary, patch } = await client.request("changes.drop", {
          task,
          paths,
          fromCwd: true,
          dryRun,
        });
        return print(options, { summary, patch }, () => [styled(patch.trimEnd()), styled(summary)]);
      }
      const after = await lastEventOf(client, task);
      const outcome = await (undo
        ? client.request("changes.restore", { task })
        : client.request("changes.drop", { task, paths, fromCwd: true }));
      if (!outcome.checking || options.detach) return printOutcome(options, outcome, outcome.summary);
      printNotices(outcome.notices);
      await followAndReport(client, outcome.task, options, after);
    });
  },
});
