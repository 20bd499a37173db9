import type { Command } from "commander";
import { agentsLines, comparisonLines } from "../../protocol/present/lineage.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

const VERSION = "the start of a version's hash, or an agent's name for its latest";

const linesIn = (text: string): string[] => text.trimEnd().split("\n");

export function agents(program: Command): void {
  const command = program
    .command("agents")
    .description("list, diff and compare agents and their versions")
    .addHelpText(
      ...examples(
        "pitwall agents list",
        "pitwall agents show 3f2a9c1",
        "pitwall agents diff 3f2a9c1 b71e04d",
        "pitwall agents compare 3f2a9c1 b71e04d",
      ),
    );

  command
    .command("list", { isDefault: true })
    .description("the named agents, and every version that has been made")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      printReport(options, await request("agents.list", {}), agentsLines);
    });

  command
    .command("show")
    .description("a version whole: model, instructions, memory, skills and tools")
    .argument("<version>", VERSION)
    .option(...JSON_OPTION)
    .action(async (version: string, options: JsonOption) => {
      const shown = await request("agents.show", { version });
      printReport(options, shown, ({ text }) => linesIn(text));
    });

  command
    .command("diff")
    .description("what differs between two versions")
    .argument("<a>", VERSION)
    .argument("<b>")
    .option(...JSON_OPTION)
    .action(async (a: string, b: string, options: JsonOption) => {
      const difference = await request("agents.diff", { a, b });
      printReport(options, difference, ({ patch }) => linesIn(patch || "They are the same version."));
    });

  command
    .command("compare")
    .description("how two versions have done in this repository")
    .argument("<a>", VERSION)
    .argument("<b>")
    .option(...JSON_OPTION)
    .action(async (a: string, b: string, options: JsonOption) => {
      printReport(options, await request("agents.compare", { a, b }), comparisonLines);
    });
}
