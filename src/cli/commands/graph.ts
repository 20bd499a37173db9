import { existsSync } from "node:fs";
import path from "node:path";
import type { Params } from "../../protocol/commands.ts";
import { edgeLines, outlineLines } from "../../protocol/present/reports.ts";
import { type AddCommand, defineCommand } from "../shared/command.ts";
import { printFound, requestWithProgress, TASK_OPTION, type TaskOption } from "../shared/index-queries.ts";

const SYMBOL = "name, Class.name or path:name";

export const graph = defineCommand({
  description: "show callers, callees, a chain of calls or a file's outline",
  examples: [
    "pitwall graph callers Router.match",
    "pitwall graph callees parse",
    "pitwall graph references Config",
    "pitwall graph path main connect",
    "pitwall graph outline src/router.ts",
  ],
  subcommands: {
    callers: edges("callers", "show where a symbol is called"),
    callees: edges("callees", "show the definitions that a symbol calls"),
    references: edges("references", "show where a symbol is called, passed or named as a type"),

    path: defineCommand<TaskOption>({
      description: "show a shortest chain of calls from one symbol to another",
      arguments: { "<from>": SYMBOL, "<to>": SYMBOL },
      options: TASK_OPTION,
      async run({ task, json }, from: string, to: string) {
        printFound({ json }, await requestWithProgress("graph.path", { from, to, task }), edgeLines);
      },
    }),

    outline: defineCommand<TaskOption>({
      description: "show a file's definitions",
      arguments: { "<file>": "a path from here, or from the repository's root" },
      options: TASK_OPTION,
      async run(options, file: string) {
        // A server knows nothing of this machine's folders.
        const isHere = !process.env.PITWALL_HOST && existsSync(file);
        const params = { path: isHere ? path.resolve(file) : file, task: options.task };
        printFound(options, await requestWithProgress("graph.outline", params), outlineLines);
      },
    }),
  },
});

function edges(direction: Params<"graph.edges">["direction"], description: string): AddCommand {
  return defineCommand<TaskOption>({
    description,
    arguments: { "<symbol>": SYMBOL },
    options: TASK_OPTION,
    async run({ task, json }, symbol: string) {
      printFound({ json }, await requestWithProgress("graph.edges", { direction, symbol, task }), edgeLines);
    },
  });
}
