import { CONFIG_FILE } from "../../engine/base/folders.ts";
import type { InitOptions } from "../actions/init.ts";
import { defineCommand } from "../shared/command.ts";

export const init = defineCommand<InitOptions>({
  description: `detect how this project is installed and tested, and write ${CONFIG_FILE}`,
  examples: ["pitwall init --yes"],
  options: {
    "--force": "replace the file if it exists",
    "--initializer": {
      description: "have an agent work out the set-up and the check",
      conflicts: ["commit"],
    },
    "--commit": "commit the set-up and the check that you have accepted from an agent",
    "-y, --yes": "give sandboxes ignored files such as .env, and take over from Claude Code, unasked",
    "--claude-code": "take over its rules, instructions, commands and hooks without asking",
    "--no-claude-code": "do not look at its files",
  },
  async run(options) {
    const { runInit } = await import("../actions/init.ts");
    await runInit(options);
  },
});
