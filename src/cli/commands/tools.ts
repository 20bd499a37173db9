import { toolsLines } from "../../protocol/present/reports.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

export const tools = defineCommand({
  description: "list the skills and MCP servers that agents get",
  examples: ["pitwall tools t3"],
  arguments: { "[task]": "show this task's, with each server's state and tools" },
  async run(options, task: string | undefined) {
    printReport(options, await request("tools.list", { task }), toolsLines);
  },
});
