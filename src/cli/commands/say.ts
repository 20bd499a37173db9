import { UsageError } from "../../protocol/failure.ts";
import { addComment, editComment } from "../actions/comments.ts";
import { ATTACH_OPTION, attachmentsOf, type AttachOption, textArgument } from "../shared/arguments.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { followAndReport, lastEventOf } from "../shared/detach.ts";
import { type JsonOption, print, printNotices, printOutcome, styled } from "../shared/output.ts";

interface Options extends AttachOption {
  follow?: boolean;
  takeBack?: boolean;
  on?: string;
  comment?: number;
  review?: boolean;
}

export const say = defineCommand<Options>({
  description: "send an instruction; reopens a finished task, or sends a waiting plan back",
  examples: [
    'pitwall say t3 "Keep the v1 API"',
    'pitwall say t3 --attach screen.png "The button is cut off"',
    "pitwall say t3 --take-back",
    'pitwall say t3 --on src/app.ts:40 "This can be null"',
    "pitwall say t3 --review",
  ],
  arguments: { ...TASK_ARGUMENT, "[text...]": "the instruction, or - to read it from standard input" },
  options: {
    ...ATTACH_OPTION,
    "-f, --follow": "stay for the reply, as `run` does",
    "--take-back": {
      description: "take back your last message, if it is still queued, and print it",
      conflicts: ["attach", "follow"],
    },
    "--on <path:line>": {
      description: "keep the text as a comment on that line, or on a file, for --review to send",
      conflicts: ["attach", "follow", "takeBack", "comment", "review"],
    },
    "--comment <number>": {
      description: "give that comment this text; with no text, delete it",
      parse: Number,
      conflicts: ["attach", "follow", "takeBack", "review"],
    },
    "--review": {
      description: "send the open comments and findings as one message, with the text as a remark",
      conflicts: ["attach", "takeBack"],
    },
  },
  async run(options, task: string, words: string[]) {
    const { on: place, comment: id, review } = options;
    if (!review && id === undefined && Boolean(options.takeBack) === words.length > 0)
      throw new UsageError("Give the message's text, or --take-back.");
    if (options.takeBack) return takeBack(task, options);
    const text = await textArgument(words);
    const given = words.length > 0 ? text : undefined;
    if (place !== undefined)
      return withEngine((client) => addComment(client, { task, place, text }, options));
    if (id !== undefined)
      return withEngine((client) => editComment(client, { task, id, text: given }, options));
    const message = { task, text, ...(await attachmentsOf(words, options)) };
    await withEngine(async (client) => {
      const after = options.follow ? await lastEventOf(client, task) : null;
      const sent = review && (await client.request("changes.send", { task, remark: given }));
      const outcome = sent || (await client.request("task.say", message));
      const queued = `${outcome.task.id} is ${outcome.task.state}, and gets the message at its next turn.`;
      if (after === null) return printOutcome(options, outcome, sent ? sent.summary : queued);
      printNotices(outcome.notices);
      await followAndReport(client, outcome.task, options, after);
    });
  },
});

async function takeBack(name: string, options: JsonOption): Promise<void> {
  const { task, text, images, notices } = await request("task.takeBack", { task: name });
  const names = images.map((image) => image.name);
  print(options, { task, text, images: names }, () => [styled(text)]);
  printNotices([`Taken back${names.length > 0 ? `, with ${names.join(", ")}` : ""}.`, ...notices]);
}
