import type { Command } from "commander";
import { columnsOf, TABLE_NAMES } from "../../engine/features/lineage/warehouse/tables.ts";
import { shorten, tableLines } from "../../protocol/text.ts";
import { textArgument } from "../shared/arguments.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

const MAX_CELL_LENGTH = 80;

export function query(program: Command): void {
  program
    .command("query")
    .description("read the warehouse with SQL")
    .addHelpText(
      ...examples("pitwall query", 'pitwall query "SELECT agent, sum(usd) FROM sessions GROUP BY agent"'),
    )
    .argument("[sql...]", "one SELECT, or - to read it from standard input; with none, lists the views")
    .option(...JSON_OPTION)
    .action(async (words: string[], options: JsonOption) => {
      if (words.length === 0) {
        const views = TABLE_NAMES.map((view) => ({ view, columns: columnsOf(view) }));
        return printReport(options, views, () =>
          tableLines(views.map(({ view, columns }) => [view, columns.join(", ")])),
        );
      }
      const sql = await textArgument(words);
      const { file } = await request("warehouse.refresh", {});
      const { columns, rows } = (await import("../../engine/features/lineage/warehouse/query.ts")).query(
        file,
        sql,
      );
      // A join often has two columns of one name.
      const keys = columns.map((name, i) => (columns.indexOf(name) === i ? name : `${name}_${i + 1}`));
      const objects = rows.map((row) => Object.fromEntries(keys.map((key, i) => [key, row[i]])));
      printReport(options, objects, () => tableLines([columns, ...rows.map((row) => row.map(cell))]));
    });
}

function cell(value: unknown): string {
  if (typeof value === "number") return String(Number(value.toPrecision(14)));
  return value === null
    ? ""
    : shorten((value as string | Buffer).toString().replace(/\s+/g, " "), MAX_CELL_LENGTH);
}
