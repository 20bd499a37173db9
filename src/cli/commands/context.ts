import { contextLines } from "../../protocol/present/reports.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

export const context = defineCommand({
  description: "show what fills an agent's context window",
  examples: ["pitwall context t3"],
  arguments: TASK_ARGUMENT,
  async run(options, task: string) {
    printReport(options, await request("task.context", { task }), contextLines);
  },
});
