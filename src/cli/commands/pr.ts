import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { DETACH_OPTION, type DetachOption } from "../following/accompany.ts";
import { seeThrough } from "../following/see-through.ts";
import { JSON_OPTION, type JsonOption, TASK_ARGUMENT } from "../output.ts";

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
      withEngine((client) => seeThrough(client, "pull.review", { task, again: options.again }, options)),
    );
}
