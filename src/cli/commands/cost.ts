import { costLines } from "../../protocol/present/reports.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

export const cost = defineCommand({
  description: "show tokens, dollars and each cache miss",
  examples: ["pitwall cost t3"],
  arguments: { "[task]": "a task; by default, all of this project's" },
  async run(options, task: string | undefined) {
    printReport(options, await request("cost", { task }), costLines);
  },
});
