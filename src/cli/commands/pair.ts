import type { Command } from "commander";
import { accompany, DETACH_OPTION, type DetachOption, lastEventOf } from "../accompany.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, printOutcome, TASK_ARGUMENT, tell } from "../output.ts";

export const pair = switching("pair", "pairing", "have a task give the turn back to you at each reply");
export const handoff = switching("handoff", "hands-off", "let a pairing task go on and finish by itself");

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
        for (const notice of notices) tell(notice, "yellow");
        await accompany(client, task, options, after);
      }),
    );
}

function switching(
  name: string,
  mode: "pairing" | "hands-off",
  description: string,
): (program: Command) => void {
  return (program) => {
    program
      .command(name)
      .description(description)
      .addHelpText(...examples(`pitwall ${name} t3`))
      .argument(...TASK_ARGUMENT)
      .option(...JSON_OPTION)
      .action(async (task: string, options: JsonOption) => {
        const outcome = await withEngine((client) => client.request("task.switch", { task, mode }));
        printOutcome(options, outcome, `${outcome.task.id} is ${mode}, and ${outcome.task.state}.`);
      });
  };
}
