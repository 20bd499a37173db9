import type { BudgetUnit } from "../../protocol/budget.ts";
import { budgetLines } from "../../protocol/present/reports.ts";
import { parseAmount } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

type Options = Partial<Record<BudgetUnit, number | "none">>;

export const budget = defineCommand<Options>({
  description: "show or set the limits of a task, or of each day",
  examples: ["pitwall budget --usd 50", "pitwall budget t3 --usd 40", "pitwall budget t3 --turns none"],
  arguments: { "[task]": "a task; by default, the daily budget for all tasks" },
  options: {
    "--usd <amount>": { description: "dollars, or none", parse: parseLimit },
    "--tokens <amount>": { description: "tokens of models without a price, or none", parse: parseLimit },
    "--turns <amount>": { description: "replies of the model, or none", parse: parseLimit },
    "--minutes <amount>": { description: "minutes of running, or none", parse: parseLimit },
  },
  async run({ json, ...limits }, task: string | undefined) {
    const change = Object.fromEntries(
      Object.entries(limits).map(([unit, limit]) => [unit, limit === "none" ? null : limit]),
    );
    const report = await withEngine((client) =>
      task === undefined
        ? client.request("budget.day", { change })
        : client.request("budget.task", { task, change }),
    );
    printReport({ json }, report, budgetLines);
  },
});

function parseLimit(text: string): number | "none" {
  return text === "none" ? text : parseAmount(text);
}
