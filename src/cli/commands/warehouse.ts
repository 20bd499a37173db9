import { InvalidArgumentError } from "commander";
import type { Params } from "../../protocol/commands.ts";
import { plural } from "../../protocol/text.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { printReport } from "../shared/output.ts";

export const warehouse = defineCommand({
  description: "share, export and prune the history of agents' work",
  examples: [
    "pitwall warehouse sync",
    "pitwall warehouse export --endpoint http://localhost:4318",
    "pitwall warehouse prune --days 90",
  ],
  subcommands: {
    sync: defineCommand({
      description: "write what is new to the team's PostgreSQL, which PITWALL_WAREHOUSE names",
      async run(options) {
        printReport(options, await request("warehouse.sync", {}), ({ server, rows }) => {
          const written = Object.entries(rows).filter(([, count]) => count > 0);
          const counts = written.map(([table, count]) => `${table} ${count}`).join(", ");
          return [counts ? `Wrote to ${server}: ${counts}.` : `${server} is up to date.`];
        });
      },
    }),

    export: defineCommand<Params<"warehouse.export">>({
      description: "send new spans to an OpenTelemetry collector",
      options: {
        "--endpoint <url>": "OTLP/HTTP; by default, OTEL_EXPORTER_OTLP_ENDPOINT",
        "--content": "with what agents said and ran",
        "--all": "also those that were sent before",
      },
      async run({ json, ...params }) {
        const sent = await request("warehouse.export", params);
        printReport({ json }, sent, ({ spans, endpoint }) => [
          `Sent ${plural(spans, "span")} to ${endpoint}.`,
        ]);
      },
    }),

    prune: defineCommand<{ days?: number }>({
      description: "drop old transcripts' bulk and old runtime logs, and keep lineage",
      options: {
        "--days <days>": {
          description: "keep so many; by default, warehouse.retentionDays",
          parse: parseDays,
        },
      },
      async run({ json, days }) {
        const pruned = await request("warehouse.prune", { days });
        printReport({ json }, pruned, ({ tasks, bytes, signals }) => [
          `Pruned ${(bytes / 1e6).toFixed(1)} MB from ${plural(tasks, "task")}, and ${plural(signals, "log line")}.`,
        ]);
      },
    }),
  },
});

function parseDays(text: string): number {
  if (!/^\d+(\.\d+)?$/.test(text)) throw new InvalidArgumentError("Give a number of days, such as 90.");
  return Number(text);
}
