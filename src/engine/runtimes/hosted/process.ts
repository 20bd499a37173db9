// A hosted agent's program while it runs, with the gateway and the tool server that last as long as it does.
import { setTimeout as sleep } from "node:timers/promises";
import type { ContentBlock, StopReason } from "@agentclientprotocol/sdk";
import { Failure, messageOf } from "../../../protocol/failure.ts";
import type { Program } from "../../../protocol/hosted.ts";
import { modelOf } from "../../../protocol/models.ts";
import { headline, printable } from "../../../protocol/text.ts";
import { type SandboxProgram, startInSandbox } from "../../../sandbox/piped-process.ts";
import { type Sandbox, SandboxError } from "../../../sandbox/sandbox.ts";
import { unlessAborted } from "../../../sandbox/unless-aborted.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";
import { workspaceRoot } from "../../workspace/shell-commands.ts";
import type { BuiltinServices } from "../builtin/state.ts";
import { type GatewayHooks, openGateway } from "../gateway/gateway.ts";
import { readyProgram } from "../programs.ts";
import type { RuntimeContext } from "../runtime.ts";
import { openToolServer, type ToolResult } from "./tool-server.ts";
import { Rubbish } from "./vendors/json-lines.ts";
import { VENDORS } from "./vendors/table.ts";
import type { Client, Connection } from "./vendors/vendor.ts";

const NOT_AT_WORK = "The task's agent is not at work now.";
const LAST_WORDS_MS = 1000;
const MAX_CAUSE_LENGTH = 600;

/** Whoever follows the prompt in flight. Without one, the program is refused whatever it asks for. */
export interface Listener extends Client, GatewayHooks {
  callTool(name: string, input: unknown): Promise<ToolResult>;
}

/** The program cannot go on. The message completes a sentence that begins with its name. */
export class ProgramFailure extends Error {}

export class HostedProcess {
  listener: Listener | null = null;
  /** The session of pitwall's that the program has open. */
  session: string | null = null;
  version: string | null = null;
  root = "";
  /** The ids of the calls that it has reported. */
  readonly knownCalls = new Set<string>();
  private child: SandboxProgram | undefined;
  private connection: Connection | undefined;
  private readonly closers: (() => unknown)[] = [];
  private stopped: Promise<void> | undefined;
  private hasEnded = false;

  constructor(
    private readonly context: RuntimeContext,
    private readonly services: BuiltinServices,
    readonly sandbox: Sandbox,
  ) {}

  get isAlive(): boolean {
    return this.connection !== undefined && !this.hasEnded && !this.stopped;
  }

  get takesImages(): boolean {
    return this.connected.takesImages;
  }

  /** A program that is silent for this long, with no call or request under way, has hung. */
  get patienceMs(): number {
    // The gateway gives up on a silent service in half this time, and names the cause better.
    return 2000 * this.context.task.binding.model.idleSeconds;
  }

  async start(program: Program, tools: ToolDefinition[], signal: AbortSignal): Promise<void> {
    const { context, services, sandbox } = this;
    const [{ commands, home, version }, cwd] = await Promise.all([
      readyProgram(context, sandbox, signal),
      workspaceRoot(sandbox),
    ]);
    const gateway = await openGateway(context, services, sandbox, {
      admit: (closed) => this.listener?.admit(closed) ?? Promise.resolve(NOT_AT_WORK),
      onActivity: () => this.listener?.onActivity(),
      onOutcome: (problem) => this.listener?.onOutcome(problem),
    });
    this.closers.push(() => gateway.close());
    const toolServer = await openToolServer(
      sandbox,
      home,
      tools,
      (name, input) =>
        this.listener?.callTool(name, input) ?? Promise.resolve({ text: NOT_AT_WORK, failed: true }),
    );
    this.closers.push(() => toolServer.close());

    const vendor = VENDORS[program.name];
    const model = modelOf(context.task.binding.model, context.role);
    const setting = { program, sandbox, cwd, commands, home, model, gateway, toolServer: toolServer.command };
    const { command, env } = await vendor.prepare(setting);
    const child = (this.child = await startInSandbox(sandbox, command, env));
    // Something that it started may hold the stream open.
    void child.exited
      .then(() => sleep(LAST_WORDS_MS, undefined, { ref: false }))
      .then(() => child.stream.destroy());
    const connecting = vendor.connect(child.stream, setting, {
      update: (update) => this.listener?.update(update),
      output: (call, text) => this.listener?.output(call, text),
      requestPermission: (call) => this.listener?.requestPermission(call) ?? Promise.resolve("cancelled"),
    });
    this.connection = await this.inTime(connecting, signal);
    void this.connection.closed.then(() => (this.hasEnded = true));
    this.version = version ?? this.connection.version;
    this.root = cwd;
  }

  newSession(signal: AbortSignal): Promise<string> {
    return this.inTime(this.connected.newSession(), signal);
  }

  /** False if the program no longer has it, or cannot load one. */
  loadSession(id: string, signal: AbortSignal): Promise<boolean> {
    return this.inTime(this.connected.loadSession(id), signal).then(
      () => true,
      (error: unknown) => {
        if (error instanceof ProgramFailure) return false;
        throw error;
      },
    );
  }

  /** Rejects with a ProgramFailure, or with a SandboxError if the sandbox is the cause. */
  prompt(content: ContentBlock[]): Promise<StopReason> {
    return this.explained(this.connected.prompt(content));
  }

  cancel(): void {
    this.connection?.cancel();
  }

  /** Ends the program and all that it started. Safe to call twice. */
  stop(): Promise<void> {
    this.listener = null;
    return (this.stopped ??= (async () => {
      await this.child?.stop();
      for (const close of this.closers) await close();
    })());
  }

  private get connected(): Connection {
    if (!this.connection) throw new Error("The agent's program has not started.");
    return this.connection;
  }

  private async inTime<Result>(answer: Promise<Result>, signal: AbortSignal): Promise<Result> {
    const answered = new AbortController();
    const silence = this.services.clock.sleep(this.patienceMs, answered.signal).then(() => {
      throw new ProgramFailure(`did not answer within ${this.patienceMs / 1000} s of its start.`);
    });
    try {
      return await unlessAborted(Promise.race([this.explained(answer), silence]), signal);
    } finally {
      answered.abort();
    }
  }

  private async explained<Result>(answer: Promise<Result>): Promise<Result> {
    const ended = this.connection?.closed.then((wrote) => {
      throw wrote === null ? new Error("The stream has ended.") : new Rubbish(wrote);
    });
    try {
      return await Promise.race([answer, ...(ended ? [ended] : [])]);
    } catch (error) {
      throw await this.failureOf(error);
    }
  }

  private async failureOf(error: unknown): Promise<Error> {
    const inWords = (text: string): string =>
      headline(printable(this.context.mask(text)).replace(/\s+/g, " "), MAX_CAUSE_LENGTH).replace(
        /\.?$/,
        ".",
      );
    if (error instanceof Rubbish)
      return new ProgramFailure(`broke its protocol, with ${inWords(error.message)}`);
    if (error instanceof Failure) return new ProgramFailure(`cannot be used: ${inWords(error.message)}`);
    if (error instanceof SandboxError) return error;
    const { child } = this;
    if (child && !child.stream.readable) {
      // This rejects if the whole sandbox has gone, and the task then starts another.
      await this.sandbox.control.run(":");
      const status = await Promise.race([child.exited, sleep(LAST_WORDS_MS, null, { ref: false })]);
      const lastWords = (await child.errorOutput()).slice(-MAX_CAUSE_LENGTH);
      const how = status === null ? "closed its output" : `ended with exit code ${status}`;
      return new ProgramFailure(`${how}${lastWords ? `: ${inWords(lastWords)}` : "."}`);
    }
    const { data } = error as { data?: unknown };
    return new ProgramFailure(
      `failed: ${inWords(`${messageOf(error)} ${data ? JSON.stringify(data) : ""}`.trim())}`,
    );
  }
}
