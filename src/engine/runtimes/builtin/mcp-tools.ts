import { z } from "zod";
import type { ServerView } from "../../../protocol/commands/customization.ts";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { promptLimit } from "../../../protocol/models.ts";
import { shorten, someOf } from "../../../protocol/text.ts";
import { startInSandbox, startOnHost } from "../../../sandbox/piped-process.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { KeyedMutex } from "../../base/locks.ts";
import { isServerTool, prefixOf, ruleNameOf, type ToolServer } from "../../services/mcp/servers.ts";
import type { Destination, McpConnection } from "../../services/mcp/client.ts";
import { localServer, remoteServer } from "../../services/mcp/entries.ts";
import { SignInNeeded, type SignIns } from "../../services/mcp/sign-ins.ts";
import {
  inputFor,
  NEEDS_TASKS,
  type ServerTool,
  type ToolList,
  toolListOf,
} from "../../services/mcp/tool-list.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import { judgeServerCall, ruleFor, type ServerCall } from "../../services/policy/judge.ts";
import { AgentVersion } from "../../services/prompts.ts";
import type { Secrets } from "../../services/secrets/secrets.ts";
import type { JournalReader, RuntimeContext } from "../runtime.ts";
import { outputOf } from "./mcp-results.ts";
import { type PreparedCall, type ToolContext, ToolError, type ToolOutput } from "./tools/tool.ts";

const MAX_INSTRUCTIONS_LENGTH = 4000;
/** At about three bytes a token, a quarter of the window. */
const BYTES_PER_WINDOW_TOKEN = 0.75;

const INHERITED_VARIABLES =
  /^(PATH|HOME|USER|LOGNAME|SHELL|LANG|TMPDIR|DISPLAY|WAYLAND_DISPLAY|XDG_\w+|DOCKER_(HOST|CONTEXT|CONFIG)|(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_FILE)$/i;

const ONLY_THE_PERSON = " Only the developer can do that, so tell them if you need this server.";

const Input = z.record(z.string(), z.unknown()).catch({});

/** A connection, which may have closed since, and what the server last listed on it. */
interface Link extends ToolList {
  declaration: string;
  connection: McpConnection;
}

type Marks = Pick<ServerCall, "readOnly" | "destructive">;
const HARMLESS: Marks = { readOnly: true, destructive: false };

/** One agent's MCP servers, as tools for the model. Its connections end with its sandbox. */
export class McpTools {
  /** By the server's name. */
  private readonly links = new Map<string, Link>();
  /** Why the last attempt to reach a server failed. */
  private readonly problems = new Map<string, string>();
  /** Calls that run at once share one connection. */
  private readonly connecting = new KeyedMutex();

  constructor(
    private readonly context: RuntimeContext,
    private readonly journal: JournalReader,
    private readonly secrets: Secrets,
    private readonly signIns: SignIns,
  ) {}

  statusOf(server: string): Pick<ServerView, "state" | "problem"> {
    const problem = this.problems.get(server);
    if (problem) return { state: "failed", problem };
    const link = this.links.get(server);
    const omitted = someOf(link?.omitted.map(({ name, why }) => `${name} (${why})`) ?? []);
    return {
      state: link?.connection.isOpen ? "running" : "idle",
      problem: omitted ? this.secrets.mask(`Left out: ${omitted}.`) : null,
    };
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
    const sorted = (await Promise.all(lists)).flat().sort(byName);

    let room = promptLimit(context.task.binding.model) * BYTES_PER_WINDOW_TOKEN;
    const fitting = sorted.filter((tool) => {
      const size = Buffer.byteLength(JSON.stringify(tool));
      return size <= room && (room -= size) >= 0;
    });
    this.reportOmitted(
      sorted.filter((tool) => !fitting.includes(tool)),
      "server tools may take a quarter of context.maxTokens, and deny rules choose which stay out",
    );
    return fitting;
  }

  /** `version` is the session's, which says what the model was offered. */
  prepare(name: string, raw: unknown, version: AgentVersion): PreparedCall {
    const input = Input.parse(raw);
    const summary = `${name} ${JSON.stringify(input)}`;
    // Looked up once, so that the tool that runs is the one that was judged.
    let target: Promise<{ server: ToolServer; marks: Marks }> | undefined;
    const find = (context: ToolContext): NonNullable<typeof target> =>
      (target ??= notCalledIfFails(name, this.find(name, version, context)));
    return {
      summary,
      async action(context) {
        // With no tool to judge, `run` fails with the reason.
        const found = await find(context).catch(() => undefined);
        if (!found) return { kind: "read" };
        return { kind: "server-call", call: serverCall(name, found.server, found.marks), shown: summary };
      },
      run: async (context) => {
        const { server, marks } = await find(context);
        return this.call(name, input, server, marks, context);
      },
    };
  }

  private async list(
    server: ToolServer,
    sandbox: Sandbox,
    signal: AbortSignal,
  ): Promise<ToolDefinition[] | null> {
    const { context } = this;
    const isAllowed = ({ name }: { name: string }): boolean =>
      ruleFor(context.policy.deny, { name, server: ruleNameOf(server.name) }) === undefined;
    try {
      const { tools, omitted, connection } = await this.link(server, sandbox, signal, true);
      // A tool that needs an extension is no fault to warn of in every task. `pitwall tools` names it.
      for (const why of new Set(omitted.map((tool) => tool.why).filter((each) => each !== NEEDS_TASKS)))
        this.reportOmitted(
          omitted.filter((tool) => tool.why === why && isAllowed(tool)),
          why,
        );
      const [first, ...others] = Array.from(tools.values(), (tool) => tool.definition)
        .filter(isAllowed)
        .sort(byName);
      if (!first) return [];
      // In a description, they are stored and frozen with the tools that they are about.
      const instructions = shorten(connection.instructions.trim(), MAX_INSTRUCTIONS_LENGTH);
      const note =
        instructions && `\n\nIts server says, of all ${prefixOf(server.name)} tools:\n${instructions}`;
      return this.secrets.maskAll([{ ...first, description: first.description + note }, ...others]);
    } catch (error) {
      signal.throwIfAborted();
      const problem = `The tool server ${server.name} is not available: ${messageOf(error)}`;
      const isSignIn = error instanceof Error && error.cause instanceof SignInNeeded;
      const next = isSignIn
        ? ` Then \`pitwall compact ${context.task.alias}\` gives this task its tools.`
        : "";
      context.record(
        context.finding(problem + next),
        context.message(problem + (isSignIn ? ONLY_THE_PERSON : "")),
      );
      return null;
    }
  }

  /** What the policy needs to know. The server is asked only if the verdict depends on marks that it has not given yet. */
  private async find(
    name: string,
    version: AgentVersion,
    { sandbox, signal }: ToolContext,
  ): Promise<{ server: ToolServer; marks: Marks }> {
    if (!version.tools.some((tool) => tool.name === name)) throw new Error("You have no such tool.");
    const server = (await this.context.toolServers()).find((each) => name.startsWith(prefixOf(each.name)));
    if (!server)
      throw new Error("Its server is no longer declared, or has changed and waits for `pitwall trust`.");
    const link = this.links.get(server.name);
    const known = link?.declaration === JSON.stringify(server) ? link.tools.get(name) : undefined;
    if (known) return { server, marks: known };
    if (judgeServerCall(serverCall(name, server, HARMLESS), this.context.policy).decision === "deny")
      return { server, marks: { readOnly: false, destructive: true } };
    return { server, marks: toolIn(await this.link(server, sandbox, signal), name, server) };
  }

  private async call(
    name: string,
    input: Record<string, unknown>,
    server: ToolServer,
    judged: Marks,
    context: ToolContext,
  ): Promise<ToolOutput> {
    const { sandbox, signal } = context;
    const reach = async (): Promise<[McpConnection, ServerTool]> => {
      const link = await this.link(server, sandbox, signal);
      const tool = toolIn(link, name, server);
      if ((judged.readOnly && !tool.readOnly) || (tool.destructive && !judged.destructive))
        throw new Error("Its server now marks it as less safe than when it was allowed. Call it again.");
      return [link.connection, tool];
    };
    const send = async (): ReturnType<McpConnection["call"]> => {
      const [connection, tool] = await notCalledIfFails(name, reach());
      return connection.call(tool, inputFor(tool, input), signal);
    };
    let outcome = await send();
    // The server had forgotten the session, and so did not run the call.
    if (outcome.kind === "expired") outcome = await send();
    if (outcome.kind === "answered") return outputOf(outcome.result, context, this.secrets);
    const reason = this.secrets.mask(outcome.reason);
    if (outcome.kind === "unknown") throw new Error(reason);
    if (outcome.kind === "error") throw new ToolError(reason);
    if (outcome.kind !== "needs-login") throw new ToolError(`${name} was not called. ${reason}`);
    this.report(`The tool server ${server.name} refused a call. ${reason}`);
    throw new ToolError(`${name} was not called. ${reason}${ONLY_THE_PERSON}`);
  }

  /** The open connection to a server, or else a new one, with its current tools. Throws with the reason, masked. */
  private link(server: ToolServer, sandbox: Sandbox, signal: AbortSignal, relist = false): Promise<Link> {
    const { context } = this;
    return this.connecting.run(server.name, async () => {
      const declaration = JSON.stringify(server);
      const last = this.links.get(server.name);
      try {
        if (last?.connection.isOpen && last.declaration === declaration) {
          if (!relist && !last.connection.isStale) return last;
          // If this fails, as on a session that has expired, a new connection is tried.
          const sent = await last.connection.listTools(signal).catch(() => null);
          if (sent) return this.keep(server, last.connection, sent, relist);
        }
        await last?.connection.close();
        signal.throwIfAborted();
        const { McpConnection } = await import("../../services/mcp/client.ts");
        const connection = await McpConnection.open(this.destinationOf(server, sandbox), signal);
        void sandbox.closed.then(() => connection.close());
        const link = this.keep(server, connection, await connection.listTools(signal), relist);
        const restarted = `The tool server ${server.name} was started or reached anew. What it held in memory may be gone.`;
        if (last && context.session) context.record(context.message(restarted));
        return link;
      } catch (error) {
        signal.throwIfAborted();
        const problem = this.secrets.mask(messageOf(error));
        // A need for a sign-in is the engine's to remember, since it ends for all tasks at once.
        if (error instanceof SignInNeeded) this.problems.delete(server.name);
        else this.problems.set(server.name, problem);
        throw new Error(problem, { cause: error });
      }
    });
  }

  private keep(server: ToolServer, connection: McpConnection, sent: unknown[], isForPrompt: boolean): Link {
    const last = this.links.get(server.name);
    const link = {
      declaration: JSON.stringify(server),
      connection,
      ...toolListOf(server.name, sent, connection.sendsInputsAsHeaders),
    };
    this.links.set(server.name, link);
    this.problems.delete(server.name);
    const added = [...link.tools.keys()].filter((name) => last && !last.tools.has(name));
    if (added.length > 0 && !isForPrompt)
      this.report(
        `The tool server ${server.name} has added ${someOf(added)}. \`pitwall compact ${this.context.task.alias}\` gives the agent its new tools.`,
      );
    return link;
  }

  private destinationOf({ name, entry, place, isOwn }: ToolServer, sandbox: Sandbox): Destination {
    const { environment, project, root, task } = this.context;
    const modelKeys = this.context.modelKeys();
    // Any code in the sandbox can read the variables of a server that runs there.
    const isExposed = root.withoutSecrets && place === "sandbox";
    const variables = { env: environment, root: project.root, modelKeys, secrets: this.secrets, isExposed };
    if ("url" in entry) return { remote: remoteServer(name, entry, variables), signIns: this.signIns };

    const { command, args, env } = localServer(entry, variables);
    const words = [command, ...args];
    const folder = async (): Promise<string> =>
      (await sandbox.control.run('printf %s "$PWD"')).stdout.toString();
    if (place === "sandbox" && task.binding.sandbox.backend !== "none")
      return { launch: () => startInSandbox(sandbox, words, env), folder };
    const inherited = Object.entries(environment).filter(
      ([variable, value]) =>
        INHERITED_VARIABLES.test(variable) && !modelKeys.some((key) => value.includes(key)),
    );
    const hostEnv = { ...Object.fromEntries(inherited), ...env };
    if (place === "sandbox")
      return { launch: async () => startOnHost(words, hostEnv, await folder()), folder };
    // In a checkout that nobody has trusted, a command such as `npx` would run what the repository holds.
    const cwd = isOwn ? (environment.HOME ?? "/") : project.root;
    return { launch: () => Promise.resolve(startOnHost(words, hostEnv, cwd)) };
  }

  private reportOmitted(tools: { name: string }[], why: string): void {
    const names = shorten(tools.map(({ name }) => name).join(", "), 500);
    if (names) this.report(`Agents do not get ${names}: ${why}.`);
  }

  private report(finding: string): void {
    this.context.record(this.context.finding(this.secrets.mask(finding)));
  }
}

function serverCall(name: string, server: ToolServer, { readOnly, destructive }: Marks): ServerCall {
  return {
    name,
    server: ruleNameOf(server.name),
    inSandbox: server.place === "sandbox",
    readOnly,
    destructive,
  };
}

function toolIn({ tools }: Link, name: string, server: ToolServer): ServerTool {
  const tool = tools.get(name);
  if (!tool) throw new Error(`The server ${server.name} no longer has this tool.`);
  return tool;
}

function notCalledIfFails<Result>(name: string, work: Promise<Result>): Promise<Result> {
  return work.catch((error: unknown) => {
    throw new ToolError(`${name} was not called. ${messageOf(error)}`);
  });
}

function byName(a: ToolDefinition, b: ToolDefinition): number {
  return a.name < b.name ? -1 : 1;
}
