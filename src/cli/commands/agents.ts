import { SHIPPED_AGENTS, type ShippedAgent } from "../../protocol/hosted.ts";
import { comparisonLines } from "../../protocol/present/comparison.ts";
import { agentsLines } from "../../protocol/present/lineage.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printNotices, printReport } from "../shared/output.ts";

const VERSION = "the start of a version's hash, or an agent's name for its latest";

const linesIn = (text: string): string[] => text.trimEnd().split("\n");

export const agents = defineCommand({
  description: "list, diff and compare agents and their versions",
  examples: [
    "pitwall agents list",
    "pitwall agents show 3f2a9c1",
    "pitwall agents diff 3f2a9c1 b71e04d",
    "pitwall agents compare 3f2a9c1 b71e04d",
    "pitwall agents sign-out claude-code",
  ],
  subcommands: {
    list: defineCommand({
      description: "the named agents, and every version that has been made",
      isDefault: true,
      async run(options) {
        printReport(options, await request("agents.list", {}), agentsLines);
      },
    }),

    show: defineCommand({
      description: "a version whole: model, instructions, memory, skills and tools",
      arguments: { "<version>": VERSION },
      async run(options, version: string) {
        const shown = await request("agents.show", { version });
        printReport(options, shown, ({ text }) => linesIn(text));
      },
    }),

    diff: defineCommand({
      description: "what differs between two versions",
      arguments: { "<a>": VERSION, "<b>": "" },
      async run(options, a: string, b: string) {
        const difference = await request("agents.diff", { a, b });
        printReport(options, difference, ({ patch }) => linesIn(patch || "They are the same version."));
      },
    }),

    "sign-out": defineCommand({
      description: "delete the sign-in that an agent's --terminal tasks share",
      arguments: { "<agent>": SHIPPED_AGENTS.join(", ") },
      async run(options, agent: ShippedAgent) {
        const outcome = await request("terminal.signOut", { agent });
        printNotices(outcome.notices);
        printReport(options, outcome, ({ summary }) => [summary]);
      },
    }),

    compare: defineCommand({
      description: "how two versions have done in this repository",
      arguments: { "<a>": VERSION, "<b>": "" },
      async run(options, a: string, b: string) {
        printReport(options, await request("agents.compare", { a, b }), comparisonLines);
      },
    }),
  },
});
