import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { approvalReport } from "../shared/describe.ts";
import { print } from "../shared/output.ts";

export const approvals = defineCommand({
  description: "list what waits for your answer, in every project",
  examples: ["pitwall approvals"],
  async run(options) {
    const pending = await request("approval.list", {});
    print(options, pending, () =>
      pending.length === 0
        ? ["Nothing waits for an answer."]
        : [
            ...pending.flatMap((approval) => [...approvalReport(approval), ""]),
            "Answer with `pitwall approve ID` or `pitwall deny ID`.",
            ...(pending.some(({ options }) => options)
              ? ["Pick an option with `pitwall approve ID NUMBER`."]
              : []),
          ],
    );
  },
});
