import type { Command } from "commander";
import type { BudgetUnit } from "../../protocol/budget.ts";
import { budgetLines } from "../../protocol/present/reports.ts";
import { parseAmount } from "../shared/arguments.ts";
import { withEngine } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

type Options = JsonOption & Partial<Record<BudgetUnit, number | "none">>;

export function budget(program: Command): void {
  const parseLimit = (text: string): number | "none" => (text === "none" ? text : parseAmount(text));
  program
    .command("budget")
    .description("show or set the limits of a task, or of each day")
    .addHelpText(
      ...examples("pitwall budget --usd 50", "pitwall budget t3 --usd 40", "pitwall budget t3 --turns none"),
    )
    .argument("[task]", "a task; by default, the daily budget for all tasks")
    .option("--usd <amount>", "dollars, or none", parseLimit)
    .option("--tokens <amount>", "tokens of models without a price, or none", parseLimit)
    .option("--turns <amount>", "replies of the model, or none", parseLimit)
    .option("--minutes <amount>", "minutes of running, or none", parseLimit)
    .option(...JSON_OPTION)
    .action(async (task: string | undefined, { json, ...limits }: Options) => {
      const change = Object.fromEntries(
        Object.entries(limits).map(([unit, limit]) => [unit, limit === "none" ? null : limit]),
      );
      const report = await withEngine((client) =>
        task === undefined
          ? client.request("budget.day", { change })
          : client.request("budget.task", { task, change }),
      );
      printReport({ json }, report, budgetLines);
    });
}
