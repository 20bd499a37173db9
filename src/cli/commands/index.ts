import { indexLines } from "../../protocol/present/reports.ts";
import { defineCommand } from "../shared/command.ts";
import { requestWithProgress } from "../shared/index-queries.ts";
import { printReport } from "../shared/output.ts";

export const index = defineCommand<{ status?: boolean; rebuild?: boolean }>({
  description: "bring the repository's index up to date, vectors included",
  examples: ["pitwall index --status"],
  options: { "--status": "only say how far it has got", "--rebuild": "throw it away and make it anew" },
  async run(options) {
    const action = options.rebuild ? "rebuild" : options.status ? undefined : "wait";
    printReport(options, await requestWithProgress("index.status", { action }), indexLines);
  },
});
