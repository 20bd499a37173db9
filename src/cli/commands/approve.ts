import { acceptedLine } from "../../protocol/changed-tests.ts";
import { parseAmount } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { request, withEngine } from "../shared/connect.ts";
import { offerCommit } from "../shared/follow.ts";
import { type JsonOption, printOutcome } from "../shared/output.ts";

export const approve = defineCommand<{ always?: boolean; budget?: number }>({
  description: "allow a request, pick a question's option, or accept a task's changed tests",
  examples: [
    "pitwall approve a7",
    "pitwall approve a7 --always",
    "pitwall approve a8 2",
    "pitwall approve t3",
  ],
  arguments: {
    "<id>": "an approval's id, such as a7, or a task's, such as t3",
    "[option]": "the number of a question's option",
  },
  options: {
    "--always": "also save its rule for this project",
    "--budget <usd>": {
      description: "first set the task's limit in dollars, as for a plan",
      parse: parseAmount,
    },
  },
  async run(options, approval: string, picked: string | undefined) {
    const option = picked === undefined ? undefined : Number(picked);
    if (option === undefined && /^t\d+(\/\d+)?$/.test(approval)) return acceptTests(approval, options);
    const answer = options.always ? "always" : "once";
    await withEngine(async (client) => {
      const { budget: usd } = options;
      const task = usd && (await client.request("approval.list", {})).find(({ id }) => id === approval)?.task;
      if (task) await client.request("budget.task", { task, change: { usd } });
      const outcome = await client.request("approval.answer", { approval, answer, option });
      const { id, options: offered = [] } = outcome.approval;
      const what = `${id} of ${outcome.task.id}`;
      printOutcome(
        options,
        outcome,
        option ? `Answered ${what}: ${offered[option - 1] ?? ""}` : `Approved ${what}.`,
      );
      await offerCommit(client, outcome.approval, options);
    });
  },
});

async function acceptTests(task: string, options: JsonOption): Promise<void> {
  const outcome = await request("task.accept", { task });
  printOutcome(options, outcome, acceptedLine(outcome.task));
}
