// The connection to one MCP server. It is loaded only when a task has one, since the SDK is large.
import { addAbortListener } from "node:events";
import { finished } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import {
  StreamableHTTPClientTransport,
  StreamableHTTPError,
} from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ReadBuffer, serializeMessage } from "@modelcontextprotocol/sdk/shared/stdio.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  type CallToolResult,
  CallToolResultSchema,
  type JSONRPCMessage,
  ListToolsResultSchema,
  McpError,
  type Tool,
} from "@modelcontextprotocol/sdk/types.js";
import type { Environment } from "../../../protocol/environment.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { shorten } from "../../../protocol/text.ts";
import { type PipedProcess, startInSandbox, startOnHost } from "../../../sandbox/piped-process.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import type { LocalEntry, RemoteEntry, ServerEntry } from "../../base/config/schema.ts";
import type { ToolServer } from "../../services/mcp-servers.ts";
import { fetchVia } from "../../services/network/http.ts";
import { routeOf } from "../../services/network/settings.ts";
import type { Secrets } from "../../services/secrets/secrets.ts";
import type { RuntimeContext } from "../runtime.ts";
import { ToolError } from "./tools/tool.ts";
import manifest from "../../../../package.json" with { type: "json" };

/** `npx` and `uvx` may have to download the server first. */
const START_SECONDS = 120;
const CALL_SECONDS = 600;
const MAX_PAGES = 50;

const INHERITED_VARIABLES =
  /^(PATH|HOME|USER|LOGNAME|SHELL|LANG|TMPDIR|DISPLAY|WAYLAND_DISPLAY|XDG_\w+|DOCKER_(HOST|CONTEXT|CONFIG)|(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE)$/i;

const VARIABLE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
const SECRET_HEADER = /auth|cookie|key|secret|token/i;

export interface McpConnection {
  tools: Tool[];
  readonly isOpen: boolean;
  /** Throws a ToolError when the server refuses the call, and anything else when its outcome is unknown. */
  call(tool: string, input: Record<string, unknown>, signal: AbortSignal): Promise<CallToolResult>;
  close(): Promise<void>;
}

/** Starts or reaches a server, and lists its tools. Throws with the reason in a sentence. */
export async function connect(
  server: ToolServer,
  context: RuntimeContext,
  secrets: Secrets,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<McpConnection> {
  const entry = withVariables(server, context, secrets);
  let process: PipedProcess | undefined;
  const transport =
    "url" in entry
      ? remoteTransport(entry, context.environment)
      : new PipeTransport((process = await launch(server, entry, context, sandbox)));
  const client = new Client({ name: "pitwall", version: manifest.version });
  const close = (): Promise<void> => client.close().catch(() => undefined);
  void sandbox.closed.then(close);
  const explain = async (error: unknown): Promise<string> => {
    const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : "";
    const status =
      error instanceof StreamableHTTPError && (error.code ?? 0) > 0
        ? `It answered with status ${error.code}. `
        : "";
    const printed = await process?.errorOutput();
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

function remoteTransport({ type, url, headers }: RemoteEntry, env: Environment): Transport {
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url))
    throw new Error("Its url is not an http:// or https:// address.");
  const options = { requestInit: { headers }, fetch: fetchVia(routeOf(env)) };
  return type === "sse"
    ? // eslint-disable-next-line @typescript-eslint/no-deprecated -- `.mcp.json` files still name it.
      new SSEClientTransport(new URL(url), options)
    : new StreamableHTTPClientTransport(new URL(url), options);
}

async function launch(
  { place, isOwn }: ToolServer,
  { command, args = [], env = {} }: LocalEntry,
  context: RuntimeContext,
  sandbox: Sandbox,
): Promise<PipedProcess> {
  const words = [command, ...args];
  if (place === "sandbox" && context.task.binding.sandbox.backend !== "none")
    return startInSandbox(sandbox, words, env);
  const keys = context.modelKeys();
  const inherited = Object.entries(context.environment).filter(
    ([name, value]) => INHERITED_VARIABLES.test(name) && !keys.some((key) => value.includes(key)),
  );
  // In a checkout that nobody has trusted, a command such as `npx` would run what the repository holds.
  const onHost = isOwn ? (context.environment.HOME ?? "/") : context.project.root;
  const folder =
    place === "host" ? onHost : (await sandbox.control.run('printf %s "$PWD"')).stdout.toString();
  return startOnHost(words, { ...Object.fromEntries(inherited), ...env }, folder);
}

/** Fills in `${NAME}` and `${NAME:-default}`, and has what is secret in the result masked from here on. */
function withVariables({ entry, place }: ToolServer, context: RuntimeContext, secrets: Secrets): ServerEntry {
  const env: Environment = { ...context.environment, PITWALL_PROJECT: context.project.root };
  // Any code in the sandbox can read the variables of a server that runs there.
  const isExposed = context.root.withoutSecrets && place === "sandbox";
  const keys = context.modelKeys();
  function fill(text: string): string {
    const filled = text.replace(VARIABLE, (_, name: string, fallback: string | undefined) => {
      const value = (Object.hasOwn(env, name) && env[name]) || fallback;
      if (/^ANTHROPIC_(API_KEY|AUTH_TOKEN)$/.test(name)) throw new Error(keyRefused(`\${${name}}`));
      if (value === undefined)
        throw new Error(`It needs ${name}, which the shell that started or resumed the task has not set.`);
      if (isExposed && value !== fallback && name !== "PITWALL_PROJECT")
        throw new Error(
          `It needs ${name}, which a task from a stranger's code gets only with --with-secrets.`,
        );
      return value;
    });
    if (keys.some((key) => filled.includes(key))) throw new Error(keyRefused("a value"));
    return filled;
  }
  const fillAll = (values: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [name, fill(value)]));

  if ("command" in entry) {
    const local = { command: fill(entry.command), args: entry.args?.map(fill), env: fillAll(entry.env) };
    secrets.learnFrom(local.env);
    return local;
  }
  const remote = { ...entry, url: fill(entry.url), headers: fillAll(entry.headers) };
  secrets.learnFrom({ url: remote.url });
  for (const [name, value] of Object.entries(remote.headers))
    if (SECRET_HEADER.test(name)) secrets.learn(name.replace(/\W/g, "_"), value.replace(/^\w+ +/, ""));
  return remote;
}

function keyRefused(what: string): string {
  return `Its entry has ${what} that holds the model's key, which never reaches a tool server. Give it a key of its own.`;
}

/** MCP's stdio transport, for a process that pitwall has started itself: the SDK's own can only spawn on the host. */
class PipeTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  private readonly unread = new ReadBuffer();

  constructor(private readonly process: PipedProcess) {}

  start(): Promise<void> {
    const { stream } = this.process;
    stream.on("data", (bytes: Buffer) => this.receive(bytes));
    finished(stream, { writable: false }, () => {
      this.onclose?.();
      void this.close();
    });
    return Promise.resolve();
  }

  send(message: JSONRPCMessage): Promise<void> {
    this.process.stream.write(serializeMessage(message));
    return Promise.resolve();
  }

  close(): Promise<void> {
    return this.process.stop();
  }

  private receive(bytes: Buffer): void {
    try {
      this.unread.append(bytes);
    } catch {
      // The SDK bounds a message's size.
      return void this.close();
    }
    for (;;) {
      try {
        const message = this.unread.readMessage();
        if (message === null) return;
        this.onmessage?.(message);
      } catch {
        // Many servers print a banner or a log line among their messages.
      }
    }
  }
}
