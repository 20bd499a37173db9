import { deliveryLines } from "../../protocol/present/reports.ts";
import { defineCommand } from "../shared/command.ts";
import { request } from "../shared/connect.ts";
import { EXIT, printReport } from "../shared/output.ts";

export const notify = defineCommand({
  description: "send a test notification to each endpoint in your config",
  examples: ["pitwall notify"],
  async run(options) {
    const deliveries = await request("notify.test", {});
    printReport(options, deliveries, deliveryLines);
    if (deliveries.some(({ error }) => error !== null)) process.exitCode = EXIT.failed;
  },
});
