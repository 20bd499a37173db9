import { ATTACH_OPTION, attachmentsOf, type AttachOption, textArgument } from "../shared/arguments.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, followAndReport, lastEventOf } from "../shared/detach.ts";
import { printNotices } from "../shared/output.ts";

interface Options extends AttachOption, DetachOption {
  check?: string | false;
  pair?: boolean;
}

export const act = defineCommand<Options>({
  description: "turn an answered question into a task that changes code",
  examples: ['pitwall act t3 "Make the second change that you proposed"'],
  arguments: {
    ...TASK_ARGUMENT,
    "[instruction...]": "what to change; by default, what the answer calls for",
  },
  options: {
    "--check <command>": "a command that passes when the task is done",
    "--no-check": "go without the config's check",
    "--pair": "take turns with the agent; commit and check wait for `pitwall finish`",
    ...ATTACH_OPTION,
    ...DETACH_OPTION,
  },
  async run(options, name: string, words: string[]) {
    const text = words.length > 0 ? await textArgument(words) : undefined;
    const check = options.check === false ? null : options.check;
    const params = {
      task: name,
      text,
      check,
      pair: options.pair,
      ...(await attachmentsOf(words, options)),
    };
    await withEngine(async (client) => {
      const after = await lastEventOf(client, name);
      const { task, notices } = await client.request("task.act", params);
      printNotices(notices);
      await followAndReport(client, task, options, after);
    });
  },
});
