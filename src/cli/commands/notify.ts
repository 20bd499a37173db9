import type { Command } from "commander";
import { deliveryLines } from "../../protocol/present/reports.ts";
import { withEngine } from "../connect.ts";
import { examples } from "../examples.ts";
import { EXIT, JSON_OPTION, type JsonOption, printReport } from "../output.ts";

export function notify(program: Command): void {
  program
    .command("notify")
    .description("send a test notification to each endpoint in your config")
    .addHelpText(...examples("pitwall notify"))
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      const deliveries = await withEngine((client) => client.request("notify.test", {}));
      printReport(options, deliveries, deliveryLines);
      if (deliveries.some(({ error }) => error !== null)) process.exitCode = EXIT.failed;
    });
}
