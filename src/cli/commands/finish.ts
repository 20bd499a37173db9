import type { Command } from "commander";
import { withEngine } from "../shared/connect.ts";
import { followAndReport, DETACH_OPTION, type DetachOption, lastEventOf } from "../shared/follow.ts";
import { examples, JSON_OPTION, type JsonOption, TASK_ARGUMENT, printNotices } from "../shared/output.ts";

export function finish(program: Command): void {
  program
    .command("finish")
    .description("commit and check a pairing task's work")
    .addHelpText(...examples("pitwall finish t3"))
    .argument(...TASK_ARGUMENT)
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action((name: string, options: JsonOption & DetachOption) =>
      withEngine(async (client) => {
        const after = await lastEventOf(client, name);
        const { task, notices } = await client.request("task.finish", { task: name });
        printNotices(notices);
        await followAndReport(client, task, options, after);
      }),
    );
}
