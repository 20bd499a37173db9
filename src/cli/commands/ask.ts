import { offerProviderIfKeyless } from "../actions/first-run.ts";
import {
  ATTACH_OPTION,
  attachmentsOf,
  type AttachOption,
  MODEL_OPTIONS,
  type ModelOptions,
  parseAmount,
  READ_OPTIONS,
  type ReadOptions,
  textArgument,
} from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { DETACH_OPTION, type DetachOption, followAndReport } from "../shared/detach.ts";
import { printNotices } from "../shared/output.ts";

interface Options extends AttachOption, DetachOption, ModelOptions, ReadOptions {
  from?: string;
  agent?: string;
  budget?: number;
}

export const ask = defineCommand<Options>({
  description: "ask about the code as it is now, or for a review; changes nothing",
  examples: [
    'pitwall ask "Where are sessions expired?"',
    'pitwall ask --from "#12" "Review this pull request"',
  ],
  arguments: { "<question...>": "the question, or - to read it from standard input" },
  options: {
    "--from <source>": "ask about a branch, a commit, a pull request (#12) or a task instead",
    "--agent <name>": "a named agent, as `pitwall agents` lists them",
    ...MODEL_OPTIONS,
    "--budget <usd>": {
      description: "pause the task once it has cost this much (default: 20)",
      parse: parseAmount,
    },
    ...READ_OPTIONS,
    ...ATTACH_OPTION,
    ...DETACH_OPTION,
  },
  async run(options, words: string[]) {
    const {
      from,
      agent,
      model,
      provider,
      budget: usd,
      readBranch: readBranches,
      readRepo: readRepositories,
    } = options;
    const question = { goal: await textArgument(words), ...(await attachmentsOf(words, options)) };
    await offerProviderIfKeyless(options);
    await withEngine(async (client) => {
      const params = {
        ...question,
        from,
        agent,
        model,
        provider,
        budget: { usd },
        readBranches,
        readRepositories,
      };
      const { task, notices } = await client.request("task.start", { ...params, mode: "question" });
      printNotices(notices);
      await followAndReport(client, task, options);
    });
  },
});
