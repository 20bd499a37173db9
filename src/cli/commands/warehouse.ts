import { type Command, InvalidArgumentError } from "commander";
import { columnsOf, TABLE_NAMES } from "../../engine/lineage/warehouse/tables.ts";
import type { Params } from "../../protocol/commands.ts";
import { tableLines } from "../../protocol/lineage-lines.ts";
import { plural, shorten } from "../../protocol/text.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { JSON_OPTION, type JsonOption, printReport } from "../output.ts";
import { textArgument } from "../text-argument.ts";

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
      const { file } = await withEngine((client) => client.request("warehouse.refresh", {}));
      const { columns, rows } = (await import("../../engine/lineage/warehouse/query.ts")).query(file, sql);
      // A join often has two columns of one name.
      const keys = columns.map((name, i) => (columns.indexOf(name) === i ? name : `${name}_${i + 1}`));
      const objects = rows.map((row) => Object.fromEntries(keys.map((key, i) => [key, row[i]])));
      printReport(options, objects, () => tableLines([columns, ...rows.map((row) => row.map(cell))]));
    });
}

export function warehouse(program: Command): void {
  const command = program
    .command("warehouse")
    .description("share, export and prune the history of agents' work")
    .addHelpText(
      ...examples(
        "pitwall warehouse sync",
        "pitwall warehouse export --endpoint http://localhost:4318",
        "pitwall warehouse prune --days 90",
      ),
    );

  command
    .command("sync")
    .description("write what is new to the team's PostgreSQL, which PITWALL_WAREHOUSE names")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      printReport(
        options,
        await withEngine((client) => client.request("warehouse.sync", {})),
        ({ server, rows }) => {
          const written = Object.entries(rows).filter(([, count]) => count > 0);
          const counts = written.map(([table, count]) => `${table} ${count}`).join(", ");
          return [counts ? `Wrote to ${server}: ${counts}.` : `${server} is up to date.`];
        },
      );
    });

  command
    .command("export")
    .description("send new spans to an OpenTelemetry collector")
    .option("--endpoint <url>", "OTLP/HTTP; by default, OTEL_EXPORTER_OTLP_ENDPOINT")
    .option("--content", "with what agents said and ran")
    .option("--all", "also those that were sent before")
    .option(...JSON_OPTION)
    .action(async ({ json, ...params }: JsonOption & Params<"warehouse.export">) => {
      const sent = await withEngine((client) => client.request("warehouse.export", params));
      printReport({ json }, sent, ({ spans, endpoint }) => [`Sent ${plural(spans, "span")} to ${endpoint}.`]);
    });

  command
    .command("prune")
    .description("drop old transcripts' bulk and old runtime logs, and keep lineage")
    .option("--days <days>", "keep so many; by default, warehouse.retentionDays", parseDays)
    .option(...JSON_OPTION)
    .action(async ({ json, days }: JsonOption & { days?: number }) => {
      const pruned = await withEngine((client) => client.request("warehouse.prune", { days }));
      printReport({ json }, pruned, ({ tasks, bytes, signals }) => [
        `Pruned ${(bytes / 1e6).toFixed(1)} MB from ${plural(tasks, "task")}, and ${plural(signals, "log line")}.`,
      ]);
    });
}

function parseDays(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("Give a number of days, such as 90.");
  return Number(text);
}

function cell(value: unknown): string {
  if (typeof value === "number") return String(Number(value.toPrecision(14)));
  return value === null
    ? ""
    : shorten((value as string | Buffer).toString().replace(/\s+/g, " "), MAX_CELL_LENGTH);
}
