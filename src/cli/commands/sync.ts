import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { JSON_OPTION, TASK_ARGUMENT } from "../output.ts";
import { DETACH_OPTION, type DetachOptions, seeThrough } from "../see-through.ts";

export function sync(program: Command): void {
  program
    .command("sync")
    .description("rebase a task on its base branch and check again; the agent gets any conflict")
    .argument(...TASK_ARGUMENT)
    .option("--onto <source>", "another branch, commit or task, which it follows from then on")
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action((task: string, options: DetachOptions & { onto?: string }) =>
      withEngine(async (client) =>
        seeThrough(client, await client.request("task.sync", { task, onto: options.onto }), options),
      ),
    );
}
