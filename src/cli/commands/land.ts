import { type Command, Option } from "commander";
import { withEngine } from "../connect.ts";
import { JSON_OPTION, type JsonOption, printOutcome, TASK_ARGUMENT } from "../output.ts";

export function land(program: Command): void {
  program
    .command("land")
    .description("merge a done task into your current branch")
    .argument(...TASK_ARGUMENT)
    .option("--squash", "as one commit")
    .option("-m, --message <text>", "for the squashed commit, or for a merge commit")
    .addOption(
      new Option("--resolve", "have the agent merge your branch into its work first").conflicts([
        "squash",
        "message",
      ]),
    )
    .option(...JSON_OPTION)
    .action(
      (
        task: string,
        { json, resolve, ...options }: JsonOption & { squash?: boolean; message?: string; resolve?: boolean },
      ) =>
        withEngine(async (client) => {
          if (resolve) {
            const outcome = await client.request("task.resolve", { task });
            return printOutcome(
              { json },
              outcome,
              `${outcome.task.id} is merging your branch into its work. Land it again when it is done.`,
            );
          }
          const landed = await client.request("task.land", { task, ...options });
          printOutcome(
            { json },
            landed,
            `Landed ${landed.task.id} on ${landed.into}, which is now at ${landed.commit.slice(0, 10)}.`,
          );
        }),
    );
}
