import path from "node:path";
import type { Command } from "commander";
import { examples } from "../shared/output.ts";

export function mcp(program: Command): void {
  program
    .command("mcp")
    .description("serve tasks and search to another assistant, over MCP on standard input and output")
    .addHelpText(...examples("pitwall mcp --project ~/src/shop"))
    .option("--project <folder>", "the repository; by default the one around the current folder")
    .action(async ({ project = "." }: { project?: string }) => {
      const { serveMcp } = await import("../actions/mcp.ts");
      await serveMcp(path.resolve(project));
    });
}
