import { ATTACH_OPTION, attachmentsOf, type AttachOption, textArgument } from "../shared/arguments.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { followAndReport, lastEventOf } from "../shared/follow.ts";
import { printNotices, printOutcome } from "../shared/output.ts";

export const say = defineCommand<AttachOption & { follow?: boolean }>({
  description: "send an instruction; reopens a finished task, or sends a waiting plan back",
  examples: [
    'pitwall say t3 "Keep the v1 API"',
    'pitwall say t3 --attach screen.png "The button is cut off"',
  ],
  arguments: { ...TASK_ARGUMENT, "<text...>": "the instruction, or - to read it from standard input" },
  options: { ...ATTACH_OPTION, "-f, --follow": "stay for the reply, as `run` does" },
  async run(options, task: string, words: string[]) {
    const message = { task, text: await textArgument(words), ...(await attachmentsOf(words, options)) };
    await withEngine(async (client) => {
      const after = options.follow ? await lastEventOf(client, task) : null;
      const outcome = await client.request("task.say", message);
      const { id, state } = outcome.task;
      if (after === null)
        return printOutcome(options, outcome, `${id} is ${state}, and gets the message at its next turn.`);
      printNotices(outcome.notices);
      await followAndReport(client, outcome.task, options, after);
    });
  },
});
