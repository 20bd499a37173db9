import type { CallToolResult, ContentBlock, Tool } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { MAX_IMAGE_BYTES } from "../../../protocol/attachments.ts";
import type { ServerView } from "../../../protocol/commands/customization.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { promptLimit } from "../../../protocol/models.ts";
import { shorten } from "../../../protocol/text.ts";
import type { Control, Sandbox } from "../../../sandbox/sandbox.ts";
import { isServerTool, prefixOf, ruleNameOf, toolName, type ToolServer } from "../../services/mcp-servers.ts";
import type { SignIns } from "../../services/mcp/sign-ins.ts";
import { inspectImage, isImage, withoutBrokenExtras } from "../../services/model/images.ts";
import type { EncodedImage } from "../../services/model/messages.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import { ruleFor } from "../../services/policy/judge.ts";
import { AgentVersion } from "../../services/prompts.ts";
import type { Secrets } from "../../services/secrets/secrets.ts";
import type { JournalReader, RuntimeContext } from "../runtime.ts";
import type { McpConnection } from "./mcp-client.ts";
import { saveOutput } from "./tools/shell-output.ts";
import { MAX_RESULT_LENGTH } from "./tools/tool.ts";
import { type PreparedCall, type ToolContext, ToolError, type ToolOutput } from "./tools/tool.ts";

const MAX_DESCRIPTION_LENGTH = 2000;
/** At about three bytes a token, a quarter of the window. */
const BYTES_PER_WINDOW_TOKEN = 0.75;

const Input = z.record(z.string(), z.unknown()).catch({});

/** What became of the last attempt to reach a server. */
type Attempt = { declaration: string; connection: McpConnection } | { problem: string };

interface Target {
  server: ToolServer;
  connection: McpConnection;
  tool: Tool;
}

/** One agent's MCP servers, as tools for the model. Its connections end with its sandbox. */
export class McpTools {
  /** By the server's name. */
  private readonly attempts = new Map<string, Attempt>();

  constructor(
    private readonly context: RuntimeContext,
    private readonly journal: JournalReader,
    private readonly secrets: Secrets,
    readonly signIns?: SignIns,
  ) {}

  statusOf(server: string): Pick<ServerView, "state" | "problem"> {
    const last = this.attempts.get(server);
    if (last && "problem" in last) return { state: "failed", problem: last.problem };
    return { state: last?.connection.isOpen ? "running" : "idle", problem: null };
  }

  /** Those of the task's latest session. A subtask starts with its parent's. */
  lastDefinitions(): ToolDefinition[] {
    const started = [this.context.task, this.context.root]
      .map(({ id }) => this.journal.eventsOfType(id, "session.started").at(-1))
      .find(Boolean);
    const { tools = [] } = started ? AgentVersion.parse(this.journal.blobs.get(started.agentVersion)) : {};
    return tools.filter((tool): tool is ToolDefinition => isServerTool(tool.name));
  }

  /**
   * For a new session, sorted. A server is asked once for a task, so one that dies or changes leaves the
   * cached prefix as it is. Only a compaction that the person asks for has it list its tools again.
   */
  async definitions(sandbox: Sandbox | Promise<Sandbox>, signal: AbortSignal): Promise<ToolDefinition[]> {
    const { context } = this;
    const last = this.lastDefinitions();
    const servers = await context.toolServers().catch((error: unknown) => {
      if (error instanceof Failure) return null;
      throw error;
    });
    // A config that is being edited must not stop a running task.
    if (!servers) return last;
    const lists = servers.map(async (server) => {
      const known = last.filter(({ name }) => name.startsWith(prefixOf(server.name)));
      if (known.length > 0 && context.session?.closingCause !== "asked") return known;
      return (await this.list(server, await sandbox, signal)) ?? known;
    });
    const sorted = (await Promise.all(lists)).flat().sort((a, b) => (a.name < b.name ? -1 : 1));

    let room = promptLimit(context.task.binding.model) * BYTES_PER_WINDOW_TOKEN;
    const excess = sorted.filter((tool) => (room -= Buffer.byteLength(JSON.stringify(tool))) < 0);
    this.reportOmitted(
      excess,
      "server tools may take a quarter of context.maxTokens, and deny rules choose which stay out",
    );
    return sorted.filter((tool) => !excess.includes(tool));
  }

  /** `version` is the session's, which says what the model was offered. */
  prepare(name: string, raw: unknown, version: AgentVersion): PreparedCall {
    const input = Input.parse(raw);
    const summary = `${name} ${JSON.stringify(input)}`;
    // Looked up once, so that the tool that runs is the one that was judged.
    let target: Promise<Target> | undefined;
    const find = (context: ToolContext): Promise<Target> => (target ??= this.find(name, version, context));
    return {
      summary,
      async action(context) {
        // With no tool to judge, `run` fails with the reason.
        const found = await find(context).catch(() => undefined);
        if (!found) return { kind: "read" };
        const { server, tool } = found;
        const call = {
          name,
          server: ruleNameOf(server.name),
          inSandbox: server.place === "sandbox",
          readOnly: tool.annotations?.readOnlyHint === true,
          destructive: tool.annotations?.destructiveHint === true,
        };
        return { kind: "server-call", call, shown: summary };
      },
      run: async (context) => {
        const { connection, tool } = await find(context);
        const result = await connection.call(tool.name, input, context.signal);
        return outputOf(result, context.sandbox.control, this.secrets);
      },
    };
  }

  private async list(
    server: ToolServer,
    sandbox: Sandbox,
    signal: AbortSignal,
  ): Promise<ToolDefinition[] | null> {
    const { context } = this;
    const isDenied = (name: string): boolean =>
      ruleFor(context.policy.deny, { name, server: ruleNameOf(server.name) }) !== undefined;
    try {
      const { tools } = await this.connect(server, sandbox, signal);
      const named = new Map(tools.map((tool) => [toolName(server.name, tool.name), tool]));
      const definitions = [...named]
        .filter(([name, tool]) => tool.execution?.taskSupport !== "required" && !isDenied(name))
        .map(([name, tool]) => this.secrets.maskAll(definitionOf(name, tool)));
      const invalid = definitions.filter((tool) => !hasValidInputNames(tool));
      this.reportOmitted(invalid, "the model service refuses the names of their inputs");
      return definitions.filter(hasValidInputNames);
    } catch (error) {
      signal.throwIfAborted();
      const problem = `The tool server ${server.name} is not available: ${messageOf(error)}`;
      context.record(context.finding(problem), context.message(problem));
      return null;
    }
  }

  private async find(
    name: string,
    { tools }: AgentVersion,
    { sandbox, signal }: ToolContext,
  ): Promise<Target> {
    try {
      if (!tools.some((tool) => tool.name === name)) throw new Error("You have no such tool.");
      const server = (await this.context.toolServers()).find((each) => name.startsWith(prefixOf(each.name)));
      if (!server)
        throw new Error("Its server is no longer declared, or has changed and waits for `pitwall trust`.");
      const connection = await this.connect(server, sandbox, signal);
      const tool = connection.tools.findLast((each) => toolName(server.name, each.name) === name);
      if (!tool) throw new Error(`The server ${server.name} no longer has this tool.`);
      return { server, connection, tool };
    } catch (error) {
      throw new ToolError(`${name} was not called. ${messageOf(error)}`);
    }
  }

  /** The open connection to a server, or else a new one. Throws with the reason, masked. */
  private async connect(server: ToolServer, sandbox: Sandbox, signal: AbortSignal): Promise<McpConnection> {
    const { context } = this;
    const declaration = JSON.stringify(server);
    const last = this.attempts.get(server.name);
    if (last && "connection" in last) {
      if (last.connection.isOpen && last.declaration === declaration) return last.connection;
      await last.connection.close();
    }
    try {
      const { connect } = await import("./mcp-client.ts");
      const connection = await connect(server, context, this.secrets, sandbox, signal);
      this.attempts.set(server.name, { declaration, connection });
      const restarted = `The tool server ${server.name} was started or reached anew. What it held in memory may be gone.`;
      if (last && context.session) context.record(context.message(restarted));
      return connection;
    } catch (error) {
      signal.throwIfAborted();
      const problem = this.secrets.mask(messageOf(error));
      this.attempts.set(server.name, { problem });
      throw new Error(problem, { cause: error });
    }
  }

  private reportOmitted(tools: ToolDefinition[], why: string): void {
    const names = shorten(tools.map(({ name }) => name).join(", "), 500);
    if (names) this.context.record(this.context.finding(`Agents do not get ${names}: ${why}.`));
  }
}

/** The model service takes no choice of schemas at the top, so that goes into the description. */
function definitionOf(name: string, { description = "", inputSchema }: Tool): ToolDefinition {
  const { anyOf, oneOf, allOf, ...schema } = inputSchema;
  const choice =
    (anyOf ?? oneOf ?? allOf) ? `\nThe input must also fit: ${JSON.stringify({ anyOf, oneOf, allOf })}` : "";
  return { name, description: shorten(description, MAX_DESCRIPTION_LENGTH) + choice, input_schema: schema };
}

function hasValidInputNames({ input_schema: { properties = {} } }: ToolDefinition): boolean {
  return Object.keys(properties).every((key) => /^[\w.-]{1,64}$/.test(key));
}

/** A server's answer as the model gets it: its text, and its first image. */
async function outputOf(
  { content, structuredContent, isError }: CallToolResult,
  control: Control,
  secrets: Secrets,
): Promise<ToolOutput> {
  const [shown] = isError ? [] : content.flatMap((block) => imageIn(block) ?? []);
  const parts = content.map((block) => (block === shown?.block ? "[The image follows.]" : describe(block)));
  if (structuredContent && !content.some(({ type }) => type === "text"))
    parts.push(JSON.stringify(structuredContent));
  // Before the cut, which could split a secret.
  const whole = secrets.mask(parts.join("\n"));
  const text =
    whole.length <= MAX_RESULT_LENGTH
      ? whole
      : `${whole.slice(0, MAX_RESULT_LENGTH)}…\n${await saveOutput(control, whole)}`;
  if (isError) throw new ToolError(text);
  return shown ? { text, image: shown.image } : text;
}

/** One that the model service refused would spoil every later request. */
function imageIn(block: ContentBlock): { block: ContentBlock; image: EncodedImage } | undefined {
  const bytes = withoutBrokenExtras(Buffer.from(block.type === "image" ? block.data : "", "base64"));
  if (!isImage(bytes) || bytes.length > MAX_IMAGE_BYTES) return undefined;
  const image = inspectImage(bytes);
  if ("problem" in image) return undefined;
  return { block, image: { mediaType: image.mediaType, base64: bytes.toString("base64") } };
}

function describe(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource_link") return `[${block.name}: ${block.uri}]`;
  if (block.type !== "resource") return `[Content of type ${block.mimeType}, which cannot be shown.]`;
  const { resource } = block;
  return "text" in resource ? `[${resource.uri}]\n${resource.text}` : `[${resource.uri}, which is binary.]`;
}
