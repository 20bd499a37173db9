import { addAbortListener } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import {
  StreamableHTTPClientTransport,
  StreamableHTTPError,
} from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  type CallToolResult,
  CallToolResultSchema,
  ListToolsResultSchema,
  McpError,
  type Tool,
} from "@modelcontextprotocol/sdk/types.js";
import manifest from "../../../../../package.json" with { type: "json" };
import { messageOf } from "../../../../protocol/failure.ts";
import { shorten } from "../../../../protocol/text.ts";
import { type PipedProcess, startInSandbox, startOnHost } from "../../../../sandbox/piped-process.ts";
import type { Sandbox } from "../../../../sandbox/sandbox.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { keysOf } from "../../../workspace/sandbox-inputs.ts";
import { ToolError } from "../tools/tool.ts";
import type { LocalEntry, RemoteEntry } from "../../../base/config/schema.ts";
import type { ToolServer } from "../../../services/mcp-servers.ts";
import { expanded } from "./expand.ts";
import { PipeTransport } from "./pipe-transport.ts";

/** `npx` and `uvx` may have to download the server first. */
const START_SECONDS = 120;
const CALL_SECONDS = 600;
const MAX_PAGES = 50;

const FOR_THE_HOST =
  /^(PATH|HOME|USER|LOGNAME|SHELL|LANG|TMPDIR|DISPLAY|WAYLAND_DISPLAY|XDG_\w+|DOCKER_(HOST|CONTEXT|CONFIG)|(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE)$/i;

export interface Link {
  tools: Tool[];
  readonly isOpen: boolean;
  /** Throws a ToolError when the server refuses the call, and anything else when its outcome is unknown. */
  call(tool: string, input: Record<string, unknown>, signal: AbortSignal): Promise<CallToolResult>;
  close(): Promise<void>;
}

/** Starts or reaches a server, and lists its tools. Throws with the reason in a sentence. */
export async function connect(
  server: ToolServer,
  job: TaskHandle,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<Link> {
  const entry = expanded(server.entry, job);
  let process: PipedProcess | undefined;
  const transport =
    "url" in entry
      ? remoteTransport(entry)
      : new PipeTransport((process = await launch(server, entry, job, sandbox)));
  const client = new Client({ name: "pitwall", version: manifest.version });
  const close = (): Promise<void> => client.close().catch(() => undefined);
  void sandbox.closed.then(close);
  const explain = async (error: unknown): Promise<string> => {
    const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : "";
    const status =
      error instanceof StreamableHTTPError && (error.code ?? 0) > 0
        ? `It answered with status ${error.code}. `
        : "";
    const printed = await process?.complaint();
    const reason = shorten(messageOf(error).replace(/^MCP error -?\d+: |\.$/g, ""), 300);
    return `${status}${reason}${cause}.${printed ? ` It printed: ${printed.slice(-600)}` : ""}`;
  };

  const tools = await untilAborted(handshake(client, transport), signal).catch(async (error: unknown) => {
    await close();
    throw new Error(await explain(error));
  });
  return {
    tools,
    close,
    get isOpen() {
      return client.transport !== undefined;
    },
    call: (name, input, callSignal) =>
      client
        .request({ method: "tools/call", params: { name, arguments: input } }, CallToolResultSchema, {
          signal: callSignal,
          timeout: CALL_SECONDS * 1000,
        })
        .catch(async (error: unknown) => {
          if (callSignal.aborted) throw new Error("the server was asked to stop it.");
          if (isRefusal(error, client)) throw new ToolError(error.message);
          // An HTTP server that restarts forgets the session, so the next call needs a new one.
          await close();
          throw new Error(await explain(error));
        }),
  };
}

/** The SDK's codes for a closed connection and for a time-out are also the first that servers use for errors of their own. */
function isRefusal(error: unknown, client: Client): error is McpError {
  if (!(error instanceof McpError) || client.transport === undefined) return false;
  return !isDeepStrictEqual(error.data, { timeout: CALL_SECONDS * 1000 });
}

async function handshake(client: Client, transport: Transport): Promise<Tool[]> {
  const options = { timeout: START_SECONDS * 1000 };
  await client.connect(transport, options);
  const tools: Tool[] = [];
  if (!client.getServerCapabilities()?.tools) return tools;
  for (let page = 0, cursor: string | undefined; page === 0 || (cursor && page < MAX_PAGES); page++) {
    const listed = await client.request(
      { method: "tools/list", params: { cursor } },
      ListToolsResultSchema,
      options,
    );
    tools.push(...listed.tools);
    cursor = listed.nextCursor;
  }
  return tools;
}

/** Opening an event stream takes neither a signal nor a time limit. */
function untilAborted<Result>(work: Promise<Result>, signal: AbortSignal): Promise<Result> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => reject(new Error(`It did not answer in ${START_SECONDS} seconds`)),
      START_SECONDS * 1000,
    );
    const watch = addAbortListener(signal, () => reject(new Error("Interrupted")));
    void work.then(resolve, reject).finally(() => {
      clearTimeout(timer);
      watch[Symbol.dispose]();
    });
  });
}

function remoteTransport({ type, url, headers }: RemoteEntry): Transport {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new Error("Its url is not an http:// or https:// address.");
  const options = { requestInit: { headers } };
  return type === "sse"
    ? // eslint-disable-next-line @typescript-eslint/no-deprecated -- `.mcp.json` files still name it.
      new SSEClientTransport(new URL(url), options)
    : new StreamableHTTPClientTransport(new URL(url), options);
}

async function launch(
  { place, isOwn }: ToolServer,
  { command, args = [], env = {} }: LocalEntry,
  job: TaskHandle,
  sandbox: Sandbox,
): Promise<PipedProcess> {
  const words = [command, ...args];
  if (place === "sandbox" && job.task.binding.sandbox.backend !== "none")
    return startInSandbox(sandbox, words, env);
  const keys = keysOf(job);
  const inherited = Object.entries(job.environment).filter(
    ([name, value]) => FOR_THE_HOST.test(name) && !keys.some((key) => value.includes(key)),
  );
  // In a checkout that nobody has trusted, a command such as `npx` would run what the repository holds.
  const onHost = isOwn ? (job.environment.HOME ?? "/") : job.project.root;
  const folder =
    place === "host" ? onHost : (await sandbox.control.run('printf %s "$PWD"')).stdout.toString();
  return startOnHost(words, { ...Object.fromEntries(inherited), ...env }, folder);
}
