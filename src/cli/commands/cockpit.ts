import type { Command } from "commander";
import { UsageError } from "../../protocol/failure.ts";
import type { DisplayFlags } from "../actions/cockpit.ts";
import { examples } from "../shared/output.ts";

export function withDisplayFlags(command: Command): Command {
  return command
    .option("--ascii", "draw with ASCII alone")
    .option("--plain", "print lines of text in place of a screen, for a screen reader");
}

export function cockpit(program: Command): void {
  withDisplayFlags(program.command("cockpit"))
    .description("watch and steer every task (the default)")
    .addHelpText(...examples("pitwall cockpit --plain"))
    .action(async (flags: DisplayFlags) => {
      if (!process.stdin.isTTY || !process.stdout.isTTY) {
        throw new UsageError(
          "The cockpit needs a terminal. In a script, use `pitwall status` or see `pitwall --help`.",
        );
      }
      await (await import("../actions/cockpit.ts")).runCockpit(flags);
    });
}
