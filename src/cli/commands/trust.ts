import { CONFIG_FILE } from "../../engine/base/folders.ts";
import { defineCommand } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { EXIT, print, printStderr, styled } from "../shared/output.ts";
import { confirm, hasTerminal } from "../shared/prompt.ts";

export const trust = defineCommand<{ yes?: boolean }>({
  description: `accept what this project's ${CONFIG_FILE} and .mcp.json allow`,
  examples: ["pitwall trust"],
  options: { "-y, --yes": "do not ask" },
  run: (options) =>
    withEngine(async (client) => {
      const { config } = await client.request("project.show", {});
      const { widenings, digest } = config;
      if (widenings.length > 0)
        printStderr(["This repository lets agents do more:", ...widenings].join("\n  "));
      const asks = widenings.length > 0 && !config.trusted && hasTerminal() && !options.yes;
      const trusted = !asks || (await confirm("Trust it?"));
      if (trusted) await client.request("project.trust", { digest });
      else process.exitCode = EXIT.failed;
      const sentence =
        widenings.length === 0
          ? "Nothing here needs trust."
          : trusted
            ? "Trusted, until the config or .mcp.json changes."
            : "Not trusted.";
      print(options, { trusted, widenings }, () => [styled(sentence)]);
    }),
});
