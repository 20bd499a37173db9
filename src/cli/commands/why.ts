import { whyLines } from "../../protocol/present/lineage.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printNotices, printReport } from "../shared/output.ts";

export const why = defineCommand<{ at?: string }>({
  description: "show the task, session, turn and agent version behind a line or a commit",
  examples: ["pitwall why src/router.ts:42", "pitwall why HEAD~2"],
  arguments: { "<target>": "FILE:LINE, or a commit" },
  options: { "--at <revision>": "read the file as it is at this commit or tag" },
  async run(options, target: string) {
    const answer = await request("why", { target, at: options.at });
    printReport(options, answer, whyLines);
    printNotices(answer.notices);
  },
});
