// pitwall's own tools, for a hosted agent: an MCP server in the engine, which a small command in the sandbox leads to.
import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import { listenInSandbox } from "../../../sandbox/piped-process.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import manifest from "../../../../package.json" with { type: "json" };

/** Those for which an agent has none of its own. */
const OFFERED = [
  "search",
  "graph",
  "why",
  "trace",
  "web_fetch",
  "skill",
  "notes",
  "recall",
  "plan",
  "environment",
  "ask",
];

/** Standard input and output are the one transport that every agent must support. The key goes first. */
const BRIDGE = 'exec 3<>"/dev/tcp/127.0.0.1/$0" || exit; cat <&3 & exec cat "$1" - >&3';

export interface ToolResult {
  text: string;
  failed: boolean;
}

export interface ToolServer {
  command: string[];
  close(): void;
}

export function offeredTools(definitions: ToolDefinition[]): ToolDefinition[] {
  return definitions.filter(({ name }) => OFFERED.includes(name));
}

/** Without a sandbox, anyone on the machine could reach the port. So a connection must know a key that is in `home`. */
export async function openToolServer(
  sandbox: Sandbox,
  home: string,
  tools: ToolDefinition[],
  call: (name: string, input: unknown) => Promise<ToolResult>,
): Promise<ToolServer> {
  const [key, keyFile] = [randomUUID(), `${home}/tool-server-key`];
  const [{ McpServer }, { StdioServerTransport }] = await Promise.all([
    import("@modelcontextprotocol/server"),
    import("@modelcontextprotocol/server/stdio"),
    sandbox.control.run('umask 077; rm -f "$1"; cat > "$1"', { args: [keyFile], input: Buffer.from(key) }),
  ]);

  function serve(connection: Duplex): Promise<void> {
    const { server } = new McpServer(
      { name: "pitwall", version: manifest.version },
      { capabilities: { tools: {} } },
    );
    server.setRequestHandler("tools/list", () => ({
      tools: tools.map(({ name, description, input_schema }) => ({
        name,
        description,
        inputSchema: input_schema as { type: "object" },
      })),
    }));
    server.setRequestHandler("tools/call", async ({ params: { name, arguments: input = {} } }) => {
      const { text, failed } = tools.some((tool) => tool.name === name)
        ? await call(name, input)
        : { text: `There is no tool named ${name}.`, failed: true };
      return { content: [{ type: "text", text }], isError: failed };
    });
    return server.connect(new StdioServerTransport(connection, connection));
  }

  const { port, close } = await listenInSandbox(sandbox, (connection) => {
    const readKey = (): void => {
      const given = connection.read(key.length) as Buffer | null;
      if (given === null) return;
      connection.off("readable", readKey);
      if (given.toString() === key) serve(connection).catch(() => connection.destroy());
      else connection.destroy();
    };
    connection.on("error", () => undefined).on("readable", readKey);
  });
  return { command: ["bash", "--norc", "-c", BRIDGE, String(port), keyFile], close };
}
