import { columnsOf, TABLE_NAMES } from "../../engine/features/lineage/warehouse/tables.ts";
import { shorten, tableLines } from "../../protocol/text.ts";
import { textArgument } from "../shared/arguments.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

const MAX_CELL_LENGTH = 80;

export const query = defineCommand({
  description: "read the warehouse with SQL",
  examples: ["pitwall query", 'pitwall query "SELECT agent, sum(usd) FROM sessions GROUP BY agent"'],
  arguments: { "[sql...]": "one SELECT, or - to read it from standard input; with none, lists the views" },
  async run(options, words: string[]) {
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
  },
});

function cell(value: unknown): string {
  if (typeof value === "number") return String(Number(value.toPrecision(14)));
  return value === null
    ? ""
    : shorten((value as string | Buffer).toString().replace(/\s+/g, " "), MAX_CELL_LENGTH);
}
