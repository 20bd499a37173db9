import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { accompany, DETACH_OPTION, type DetachOption, lastEventOf } from "../following/accompany.ts";
import { JSON_OPTION, type JsonOption, TASK_ARGUMENT, tellNotices } from "../output.ts";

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
        tellNotices(notices);
        await accompany(client, task, options, after);
      }),
    );
}
