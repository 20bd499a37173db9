import { UsageError } from "../../protocol/failure.ts";
import type { DisplayFlags } from "../actions/cockpit.ts";
import { defineCommand } from "../shared/command.ts";

export const DISPLAY_OPTIONS = {
  "--ascii": "draw with ASCII alone",
  "--plain": "print lines of text in place of a screen, for a screen reader",
};

export const cockpit = defineCommand<DisplayFlags>({
  description: "watch and steer every task (the default)",
  examples: ["pitwall cockpit --plain"],
  options: DISPLAY_OPTIONS,
  json: false,
  async run(flags) {
    if (!process.stdin.isTTY || !process.stdout.isTTY) {
      throw new UsageError(
        "The cockpit needs a terminal. In a script, use `pitwall status` or see `pitwall --help`.",
      );
    }
    await (await import("../actions/cockpit.ts")).runCockpit(flags);
  },
});
