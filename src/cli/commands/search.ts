import { hitLines } from "../../protocol/present/reports.ts";
import { textArgument } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { printFound, requestWithProgress, TASK_OPTION, type TaskOption } from "../shared/index-queries.ts";

export const search = defineCommand<TaskOption & { limit?: number }>({
  description: "find the code for a name, a few words or a bug report",
  examples: ['pitwall search "where retries are counted" --limit 5'],
  arguments: { "<query...>": "what to find; - reads standard input" },
  options: {
    "--limit <n>": {
      description: "how many places to show (default: 10)",
      parse: (text) => Number(text) || 0,
    },
    ...TASK_OPTION,
  },
  async run(options, words: string[]) {
    const params = { query: await textArgument(words), limit: options.limit, task: options.task };
    printFound(options, await requestWithProgress("search", params), hitLines);
  },
});
