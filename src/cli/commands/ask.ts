import type { Command } from "commander";
import {
  type AttachOption,
  attachOption,
  attachmentsOf,
  parseAmount,
  textArgument,
} from "../shared/arguments.ts";
import { withEngine } from "../shared/connect.ts";
import { followAndReport, DETACH_OPTION, type DetachOption } from "../shared/follow.ts";
import { examples, JSON_OPTION, type JsonOption, printNotices } from "../shared/output.ts";

interface Options extends JsonOption, AttachOption, DetachOption {
  from?: string;
  agent?: string;
  model?: string;
  budget?: number;
}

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
    .option("--budget <usd>", "pause the task once it has cost this much (default: 20)", parseAmount)
    .addOption(attachOption())
    .option(...DETACH_OPTION)
    .option(...JSON_OPTION)
    .action(async (words: string[], options: Options) => {
      const { from, agent, model, budget: usd } = options;
      const question = { goal: await textArgument(words), ...(await attachmentsOf(words, options)) };
      await withEngine(async (client) => {
        const params = { ...question, from, agent, model, budget: { usd } };
        const { task, notices } = await client.request("task.start", { ...params, mode: "question" });
        printNotices(notices);
        await followAndReport(client, task, options);
      });
    });
}
