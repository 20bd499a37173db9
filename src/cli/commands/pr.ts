import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { JSON_OPTION, TASK_ARGUMENT } from "../output.ts";
import { DETACH_OPTION, type DetachOptions, seeThrough } from "../see-through.ts";

export function pr(program: Command): void {
  program
    .command("pr")
    .description("give the agent its pull request's comments and failed jobs, then update it")
    .argument(...TASK_ARGUMENT)
    .option("--again", "also those that it has been given before")
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action((task: string, options: DetachOptions & { again?: boolean }) =>
      withEngine(async (client) =>
        seeThrough(client, await client.request("pull.review", { task, again: options.again }), options),
      ),
    );
}
