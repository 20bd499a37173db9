import { UsageError } from "../../protocol/failure.ts";
import { ATTACH_OPTION, attachmentsOf, type AttachOption, textArgument } from "../shared/arguments.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { followAndReport, lastEventOf } from "../shared/follow.ts";
import { type JsonOption, print, printNotices, printOutcome, styled } from "../shared/output.ts";

export const say = defineCommand<AttachOption & { follow?: boolean; takeBack?: boolean }>({
  description: "send an instruction; reopens a finished task, or sends a waiting plan back",
  examples: [
    'pitwall say t3 "Keep the v1 API"',
    'pitwall say t3 --attach screen.png "The button is cut off"',
    "pitwall say t3 --take-back",
  ],
  arguments: { ...TASK_ARGUMENT, "[text...]": "the instruction, or - to read it from standard input" },
  options: {
    ...ATTACH_OPTION,
    "-f, --follow": "stay for the reply, as `run` does",
    "--take-back": {
      description: "take back your last message, if it is still queued, and print it",
      conflicts: ["attach", "follow"],
    },
  },
  async run(options, task: string, words: string[]) {
    if (Boolean(options.takeBack) === words.length > 0)
      throw new UsageError("Give the message's text, or --take-back.");
    if (options.takeBack) return takeBack(task, options);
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

async function takeBack(name: string, options: JsonOption): Promise<void> {
  const { task, text, images = [], notices } = await request("task.takeBack", { task: name });
  const names = images.map((image) => image.name);
  print(options, { task, text, images: names }, () => [styled(text)]);
  printNotices([`Taken back${names.length > 0 ? `, with ${names.join(", ")}` : ""}.`, ...notices]);
}
