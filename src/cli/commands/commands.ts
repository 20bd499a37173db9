import { commandLine } from "../../protocol/present/reports.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

const NONE =
  "There are no custom commands. A file .pitwall/commands/NAME.md makes /NAME, and `pitwall init` takes over Claude Code's.";

export const commands = defineCommand({
  description: "list the custom commands that a goal or a message can start with",
  examples: ["pitwall commands"],
  async run(options) {
    printReport(options, await request("commands.list", {}), (list) => [
      ...(list.commands.length > 0 ? list.commands.map(commandLine) : [NONE]),
      ...list.skipped.map(({ from, what, reason }) => `Skipped ${what} in ${from}: ${reason}`),
    ]);
  },
});
