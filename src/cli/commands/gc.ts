import type { Command } from "commander";
import { withEngine } from "../connect.ts";
import { JSON_OPTION, type JsonOption, print, styled } from "../output.ts";

export function gc(program: Command): void {
  program
    .command("gc")
    .description("free finished tasks' workspaces; their work stays")
    .option(...JSON_OPTION)
    .action(async (options: JsonOption) => {
      const report = await withEngine((client) => client.request("gc", {}));
      const lines = [
        ...report.removed.map((what) => `Removed ${what}.`),
        ...report.kept.map(({ what, reason }) => `Kept ${what}: ${reason}`),
      ];
      print(options, report, () =>
        lines.length > 0 ? lines.map((line) => styled(line)) : ["There is nothing to free."],
      );
    });
}
