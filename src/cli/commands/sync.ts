import type { Command } from "commander";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, requestAndFollow } from "../shared/follow.ts";
import { examples, JSON_OPTION, type JsonOption, TASK_ARGUMENT } from "../shared/output.ts";

export function sync(program: Command): void {
  program
    .command("sync")
    .description("rebase a task on its base branch and check again; the agent gets any conflict")
    .addHelpText(...examples("pitwall sync t3", "pitwall sync t3 --onto release"))
    .argument(...TASK_ARGUMENT)
    .option("--onto <source>", "another branch, commit or task, which it follows from then on")
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action((task: string, options: JsonOption & DetachOption & { onto?: string }) =>
      withEngine((client) => requestAndFollow(client, "task.sync", { task, onto: options.onto }, options)),
    );
}
