import type { Command } from "commander";
import { hitLines } from "../../protocol/present/reports.ts";
import { type IndexOptions, printFound, TASK_OPTION, withProgress } from "../shared/index-queries.ts";
import { textArgument } from "../shared/arguments.ts";
import { examples, JSON_OPTION } from "../shared/output.ts";

export function search(program: Command): void {
  program
    .command("search")
    .description("find the code for a name, a few words or a bug report")
    .addHelpText(...examples('pitwall search "where retries are counted" --limit 5'))
    .argument("<query...>", "what to find; - reads standard input")
    .option("--limit <n>", "how many places to show (default: 10)", (text) => Number(text) || 0)
    .option(...TASK_OPTION)
    .option(...JSON_OPTION)
    .action(async (words: string[], options: IndexOptions & { limit?: number }) => {
      const params = { query: await textArgument(words), limit: options.limit, task: options.task };
      printFound(options, await withProgress((client) => client.request("search", params)), hitLines);
    });
}
