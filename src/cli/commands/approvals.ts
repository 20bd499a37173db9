import type { Command } from "commander";
import { request } from "../shared/connect.ts";
import { approvalReport } from "../shared/describe.ts";
import { examples, JSON_OPTION, type JsonOption, print } from "../shared/output.ts";

export function approvals(program: Command): void {
  program
    .command("approvals")
    .description("list what waits for your answer, in every project")
    .addHelpText(...examples("pitwall approvals"))
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      const pending = await request("approval.list", {});
      print(options, pending, () =>
        pending.length === 0
          ? ["Nothing waits for an answer."]
          : [
              ...pending.flatMap((approval) => [...approvalReport(approval), ""]),
              "Answer with `pitwall approve ID` or `pitwall deny ID`.",
            ],
      );
    });
}
