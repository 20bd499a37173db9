import type { Command } from "commander";
import { deliveryLines } from "../../protocol/present/reports.ts";
import { request } from "../shared/connect.ts";
import { examples, EXIT, JSON_OPTION, type JsonOption, printReport } from "../shared/output.ts";

export function notify(program: Command): void {
  program
    .command("notify")
    .description("send a test notification to each endpoint in your config")
    .addHelpText(...examples("pitwall notify"))
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      const deliveries = await request("notify.test", {});
      printReport(options, deliveries, deliveryLines);
      if (deliveries.some(({ error }) => error !== null)) process.exitCode = EXIT.failed;
    });
}
