import { type Command, InvalidArgumentError } from "commander";
import type { Params } from "../../protocol/commands.ts";
import { plural } from "../../protocol/text.ts";
import { request } from "../shared/connect.ts";
import { examples, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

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
      printReport(options, await request("warehouse.sync", {}), ({ server, rows }) => {
        const written = Object.entries(rows).filter(([, count]) => count > 0);
        const counts = written.map(([table, count]) => `${table} ${count}`).join(", ");
        return [counts ? `Wrote to ${server}: ${counts}.` : `${server} is up to date.`];
      });
    });

  command
    .command("export")
    .description("send new spans to an OpenTelemetry collector")
    .option("--endpoint <url>", "OTLP/HTTP; by default, OTEL_EXPORTER_OTLP_ENDPOINT")
    .option("--content", "with what agents said and ran")
    .option("--all", "also those that were sent before")
    .option(...JSON_OPTION)
    .action(async ({ json, ...params }: JsonOption & Params<"warehouse.export">) => {
      const sent = await request("warehouse.export", params);
      printReport({ json }, sent, ({ spans, endpoint }) => [`Sent ${plural(spans, "span")} to ${endpoint}.`]);
    });

  command
    .command("prune")
    .description("drop old transcripts' bulk and old runtime logs, and keep lineage")
    .option("--days <days>", "keep so many; by default, warehouse.retentionDays", parseDays)
    .option(...JSON_OPTION)
    .action(async ({ json, days }: JsonOption & { days?: number }) => {
      const pruned = await request("warehouse.prune", { days });
      printReport({ json }, pruned, ({ tasks, bytes, signals }) => [
        `Pruned ${(bytes / 1e6).toFixed(1)} MB from ${plural(tasks, "task")}, and ${plural(signals, "log line")}.`,
      ]);
    });
}

function parseDays(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("Give a number of days, such as 90.");
  return Number(text);
}
