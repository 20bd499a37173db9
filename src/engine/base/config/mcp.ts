import { z } from "zod";

const Local = z.object({
  type: z.literal("stdio").optional(),
  command: z.string().regex(/\S/, "Expected a command"),
  args: z.array(z.string()).optional(),
  env: z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.string()).optional(),
});

const Remote = z.object({
  type: z.enum(["http", "sse"]).optional(),
  url: z.string().regex(/\S/, "Expected an address"),
  headers: z.record(z.string(), z.string()).optional(),
});

const SHAPES =
  'Expected {"command", "args", "env"} or {"type": "http", "url", "headers"}, with strings for values';

/** Other programs keep keys of their own in `.mcp.json`, so unknown ones are dropped there. */
export const SharedEntry = z.union([Local, Remote], SHAPES);
export type ServerEntry = z.infer<typeof SharedEntry>;
export type LocalEntry = z.infer<typeof Local>;
export type RemoteEntry = z.infer<typeof Remote>;

/** The `mcp` section of `agent.config.json`. */
export const McpConfig = z
  .strictObject({
    servers: z
      .record(z.string(), z.union([Local.strict(), Remote.strict()], SHAPES))
      .describe("MCP servers by name, as in .mcp.json."),
    onHost: z
      .array(z.string())
      .describe(
        "Stdio servers that run on this machine, outside the sandbox. Only your own config can set it.",
      ),
  })
  .partial();
export type McpConfig = z.infer<typeof McpConfig>;
