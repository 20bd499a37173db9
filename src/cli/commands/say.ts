import type { Command } from "commander";
import { type AttachOption, attachOption, attachmentsOf, textArgument } from "../shared/arguments.ts";
import { withEngine } from "../shared/connect.ts";
import { followAndReport, lastEventOf } from "../shared/follow.ts";
import {
  examples,
  JSON_OPTION,
  type JsonOption,
  printOutcome,
  TASK_ARGUMENT,
  printNotices,
} from "../shared/output.ts";

export function say(program: Command): void {
  program
    .command("say")
    .description("send an instruction; reopens a finished task, or sends a waiting plan back")
    .addHelpText(
      ...examples(
        'pitwall say t3 "Keep the v1 API"',
        'pitwall say t3 --attach screen.png "The button is cut off"',
      ),
    )
    .argument(...TASK_ARGUMENT)
    .argument("<text...>", "the instruction, or - to read it from standard input")
    .addOption(attachOption())
    .option("-f, --follow", "stay for the reply, as `run` does")
    .option(...JSON_OPTION)
    .action(
      async (task: string, words: string[], options: JsonOption & AttachOption & { follow?: boolean }) => {
        const message = { task, text: await textArgument(words), ...(await attachmentsOf(words, options)) };
        await withEngine(async (client) => {
          const after = options.follow ? await lastEventOf(client, task) : null;
          const outcome = await client.request("task.say", message);
          const { id, state } = outcome.task;
          if (after === null)
            return printOutcome(
              options,
              outcome,
              `${id} is ${state}, and gets the message at its next turn.`,
            );
          printNotices(outcome.notices);
          await followAndReport(client, outcome.task, options, after);
        });
      },
    );
}
