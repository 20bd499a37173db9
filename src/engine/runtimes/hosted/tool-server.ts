// pitwall's own tools, for a hosted agent: an MCP server in the engine, which a small command in the sandbox leads to.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { z } from "zod";
import { listenInSandbox } from "../../../sandbox/piped-process.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import { jsonLines } from "./vendors/json-lines.ts";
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

/** The newest first. They do not differ in what is used here. */
const MCP_VERSIONS = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

const Params = z.record(z.string(), z.unknown());
const Request = z.object({
  id: z.union([z.string(), z.number()]),
  method: z.string(),
  params: Params.catch({}),
});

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
  const input = Buffer.from(key);
  await sandbox.control.run('umask 077; rm -f "$1"; cat > "$1"', { args: [keyFile], input });

  // MCP's SDK would add 12 MB to the engine, for these four methods.
  async function answer(method: string, params: z.infer<typeof Params>): Promise<object> {
    if (method === "ping") return { result: {} };
    if (method === "initialize") {
      const protocolVersion = MCP_VERSIONS.find((one) => one === params.protocolVersion) ?? MCP_VERSIONS[0];
      const serverInfo = { name: "pitwall", version: manifest.version };
      return { result: { protocolVersion, serverInfo, capabilities: { tools: {} } } };
    }
    if (method === "tools/list")
      return {
        result: { tools: tools.map(({ input_schema, ...tool }) => ({ ...tool, inputSchema: input_schema })) },
      };
    if (method !== "tools/call") return { error: { code: -32601, message: "Method not found" } };
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool) return { error: { code: -32602, message: "There is no such tool." } };
    const { text, failed } = await call(tool.name, params.arguments ?? {});
    return { result: { content: [{ type: "text", text }], isError: failed } };
  }

  async function serve(connection: Duplex): Promise<void> {
    for await (const message of jsonLines(connection)) {
      // A notification needs no answer.
      const { data: request } = Request.safeParse(message);
      if (!request) continue;
      void answer(request.method, request.params).then((answered) =>
        connection.write(`${JSON.stringify({ jsonrpc: "2.0", id: request.id, ...answered })}\n`),
      );
      if (connection.writableNeedDrain) await once(connection, "drain");
    }
  }

  const listener = await listenInSandbox(sandbox, (connection) => {
    const readKey = (): void => {
      const given = connection.read(key.length) as Buffer | null;
      if (given === null) return;
      connection.off("readable", readKey);
      if (given.toString() === key) serve(connection).catch(() => connection.destroy());
      else connection.destroy();
    };
    connection.on("error", () => undefined).on("readable", readKey);
  });
  return {
    command: ["bash", "--norc", "-c", BRIDGE, String(listener.port), keyFile],
    close: () => listener.close(),
  };
}
