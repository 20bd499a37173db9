import type { Command } from "commander";
import { accompany, DETACH_OPTION, type DetachOption, lastEventOf } from "../accompany.ts";
import { parseAmount } from "../amounts.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { type AttachOption, attachOption, enclosuresOf } from "../message.ts";
import { JSON_OPTION, type JsonOption, TASK_ARGUMENT, tell } from "../output.ts";
import { textArgument } from "../text-argument.ts";

type Options = JsonOption & AttachOption & DetachOption;

export function ask(program: Command): void {
  program
    .command("ask")
    .description("ask about the code as it is now, or for a review; changes nothing")
    .addHelpText(
      ...examples(
        'pitwall ask "Where are sessions expired?"',
        'pitwall ask --from "#12" "Review this pull request"',
      ),
    )
    .argument("<question...>", "the question, or - to read it from standard input")
    .option("--from <source>", "ask about a branch, a commit, a pull request (#12) or a task instead")
    .option("--agent <name>", "a named agent, as `pitwall agents` lists them")
    .option("--model <name>", "the model, in place of the agent's or the config's")
    .option("--budget <usd>", "pause the task once it has cost this much", parseAmount)
    .addOption(attachOption())
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action(
      async (
        words: string[],
        options: Options & { from?: string; agent?: string; model?: string; budget?: number },
      ) => {
        const { from, agent, model, budget: usd } = options;
        const question = { goal: await textArgument(words), ...enclosuresOf(words, options) };
        await withEngine(async (client) => {
          const params = { ...question, from, agent, model, budget: { usd } };
          const { task, notices } = await client.request("task.start", { ...params, mode: "question" });
          for (const notice of notices) tell(notice, "yellow");
          await accompany(client, task, options);
        });
      },
    );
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
    .action(
      async (
        name: string,
        words: string[],
        options: Options & { check?: string | false; pair?: boolean },
      ) => {
        const text = words.length > 0 ? await textArgument(words) : undefined;
        const check = options.check === false ? null : options.check;
        const params = { task: name, text, check, pair: options.pair, ...enclosuresOf(words, options) };
        await withEngine(async (client) => {
          const after = await lastEventOf(client, name);
          const { task, notices } = await client.request("task.act", params);
          for (const notice of notices) tell(notice, "yellow");
          await accompany(client, task, options, after);
        });
      },
    );
}
