import { gcLines } from "../../protocol/present/reports.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

export const gc = defineCommand<{ dryRun?: boolean }>({
  description: "free finished tasks' workspaces, and what deleted projects left; work stays",
  examples: ["pitwall gc --dry-run"],
  options: { "-n, --dry-run": "only list what would go, with sizes" },
  async run(options) {
    const report = await request("gc", { dryRun: options.dryRun });
    printReport(options, report, gcLines);
  },
});
