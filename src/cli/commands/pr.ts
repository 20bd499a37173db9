import type { Command } from "commander";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, requestAndFollow } from "../shared/follow.ts";
import { examples, JSON_OPTION, type JsonOption, TASK_ARGUMENT } from "../shared/output.ts";

export function pr(program: Command): void {
  program
    .command("pr")
    .description("give the agent its pull request's comments and failed jobs, then update it")
    .addHelpText(...examples("pitwall pr t3"))
    .argument(...TASK_ARGUMENT)
    .option("--again", "also those that it has been given before")
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action((task: string, options: JsonOption & DetachOption & { again?: boolean }) =>
      withEngine((client) =>
        requestAndFollow(client, "pull.review", { task, again: options.again }, options),
      ),
    );
}
