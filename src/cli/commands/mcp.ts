import path from "node:path";
import { defineCommand } from "../shared/command.ts";

export const mcp = defineCommand<{ project?: string }>({
  description: "serve tasks and search to another assistant, over MCP on standard input and output",
  examples: ["pitwall mcp --project ~/src/shop"],
  options: { "--project <folder>": "the repository; by default the one around the current folder" },
  json: false,
  async run({ project = "." }) {
    const { serveMcp } = await import("../actions/mcp.ts");
    await serveMcp(path.resolve(project));
  },
});
