import type { Command } from "commander";
import { type AttachOption, attachOption, attachmentsOf, textArgument } from "../shared/arguments.ts";
import { withEngine } from "../shared/connect.ts";
import { followAndReport, DETACH_OPTION, type DetachOption, lastEventOf } from "../shared/follow.ts";
import { examples, JSON_OPTION, type JsonOption, TASK_ARGUMENT, printNotices } from "../shared/output.ts";

interface Options extends JsonOption, AttachOption, DetachOption {
  check?: string | false;
  pair?: boolean;
}

export function act(program: Command): void {
  program
    .command("act")
    .description("turn an answered question into a task that changes code")
    .addHelpText(...examples('pitwall act t3 "Make the second change that you proposed"'))
    .argument(...TASK_ARGUMENT)
    .argument("[instruction...]", "what to change; by default, what the answer calls for")
    .option("--check <command>", "a command that passes when the task is done")
    .option("--no-check", "go without the config's check")
    .option("--pair", "take turns with the agent; commit and check wait for `pitwall finish`")
    .addOption(attachOption())
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action(async (name: string, words: string[], options: Options) => {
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
    });
}
