import { journalLines } from "../../protocol/present/lineage.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

export const journal = defineCommand({
  description: "show what each finished session tried, what failed and what it learnt",
  examples: ["pitwall journal t3"],
  arguments: { "[task]": "a task; by default, this project's latest sessions" },
  async run(options, task: string | undefined) {
    printReport(options, await request("lineage.journal", { task }), journalLines);
  },
});
