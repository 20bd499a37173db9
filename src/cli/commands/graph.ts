import { existsSync } from "node:fs";
import path from "node:path";
import type { Command } from "commander";
import { edgeLines, outlineLines } from "../../protocol/present/reports.ts";
import { examples } from "../shared/output.ts";
import { type IndexOptions, printFound, TASK_OPTION, withProgress } from "../shared/index-queries.ts";
import { JSON_OPTION } from "../shared/output.ts";

const SYMBOL = "name, Class.name or path:name";
const DIRECTIONS = [
  ["callers", "show where a symbol is called"],
  ["callees", "show the definitions that a symbol calls"],
  ["references", "show where a symbol is called, passed or named as a type"],
] as const;

export function graph(program: Command): void {
  const group = program
    .command("graph")
    .description("show callers, callees, a chain of calls or a file's outline")
    .addHelpText(
      ...examples(
        "pitwall graph callers Router.match",
        "pitwall graph callees parse",
        "pitwall graph references Config",
        "pitwall graph path main connect",
        "pitwall graph outline src/router.ts",
      ),
    );
  const question = (name: string, description: string): Command =>
    group
      .command(name)
      .description(description)
      .option(...TASK_OPTION)
      .option(...JSON_OPTION);

  for (const [direction, description] of DIRECTIONS) {
    question(direction, description)
      .argument("<symbol>", SYMBOL)
      .action(async (symbol: string, options: IndexOptions) => {
        const params = { direction, symbol, task: options.task };
        printFound(options, await withProgress((client) => client.request("graph.edges", params)), edgeLines);
      });
  }

  question("path", "show a shortest chain of calls from one symbol to another")
    .argument("<from>", SYMBOL)
    .argument("<to>", SYMBOL)
    .action(async (from: string, to: string, options: IndexOptions) => {
      const params = { from, to, task: options.task };
      printFound(options, await withProgress((client) => client.request("graph.path", params)), edgeLines);
    });

  question("outline", "show a file's definitions")
    .argument("<file>", "a path from here, or from the repository's root")
    .action(async (file: string, options: IndexOptions) => {
      // A server knows nothing of this machine's folders.
      const isHere = !process.env.PITWALL_HOST && existsSync(file);
      const params = { path: isHere ? path.resolve(file) : file, task: options.task };
      printFound(
        options,
        await withProgress((client) => client.request("graph.outline", params)),
        outlineLines,
      );
    });
}
