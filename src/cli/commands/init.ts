import type { Command } from "commander";
import { CONFIG_FILE } from "../../engine/base/folders.ts";
import type { InitOptions } from "../actions/init.ts";
import { examples, JSON_OPTION } from "../shared/output.ts";

export function init(program: Command): void {
  program
    .command("init")
    .description(`detect how this project is installed and tested, and write ${CONFIG_FILE}`)
    .addHelpText(...examples("pitwall init --yes"))
    .option("--force", "replace the file if it exists")
    .option("-y, --yes", "give sandboxes ignored files such as .env, and take over from Claude Code, unasked")
    .option("--claude-code", "take over its rules, instructions, commands and hooks without asking")
    .option("--no-claude-code", "do not look at its files")
    .option(...JSON_OPTION)
    .action(async (options: InitOptions) => {
      const { runInit } = await import("../actions/init.ts");
      await runInit(options);
    });
}
