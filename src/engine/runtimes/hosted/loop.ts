// The runtime for another maker's agent. A step is one prompt, or as much of it as needs no answer from the person.
import { isDeepStrictEqual } from "node:util";
import type { ContentBlock } from "@agentclientprotocol/sdk";
import type { NewEvent } from "../../../protocol/events.ts";
import { modelOf } from "../../../protocol/models.ts";
import { isActive, type OpenCall, runningCalls, type RuntimeSession } from "../../../protocol/state.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { type Block, blocksIn, tagged } from "../../services/model/messages.ts";
import { AgentVersion } from "../../services/prompts.ts";
import { skillsOf } from "../../services/skills.ts";
import { mayRetry } from "../../workspace/retries.ts";
import type { BuiltinServices } from "../builtin/state.ts";
import { handleStuck } from "../builtin/stuck.ts";
import { Toolbox, type WiredTools } from "../builtin/tools/all.ts";
import { closeSession, mayTakeTurn } from "../between-turns.ts";
import { hostedOpening } from "../opening.ts";
import { ProgramAgent, programVersion } from "../program-agent.ts";
import type { Agent, AgentRuntime } from "../runtime.ts";
import { grantFor } from "./calls.ts";
import { afterProblem } from "./problems.ts";
import { HostedProcess, ProgramFailure } from "./process.ts";
import { type Ending, Prompt } from "./prompt.ts";
import { HostedState } from "./state.ts";
import { offeredTools } from "./tool-server.ts";
import { unfinished } from "./transcript.ts";

const GO_ON = "pitwall ended your last turn early, which is no verdict on your work. Go on with the task.";
const RESTARTED =
  "Your program was restarted. The files are as you left them, but any server or background job of yours has ended.";
const NO_IMAGE = "[An image is left out here, since your program takes none. Say that you could not see it.]";

export function hostedRuntime(services: BuiltinServices, wired: WiredTools): AgentRuntime {
  const toolbox = new Toolbox(services, wired);
  return { createAgent: (context) => new HostedAgent(new HostedState(context, services, toolbox)) };
}

class HostedAgent extends ProgramAgent implements Agent {
  private program: HostedProcess | undefined;
  /** In flight. Between two steps, one of its calls waits for the task to go on. */
  private prompt: Prompt | undefined;
  /** Resolves once the last prompt that was given up, or the last program that was stopped, has ended. */
  private settled: Promise<unknown> = Promise.resolve();

  constructor(private readonly agent: HostedState) {
    super(agent.context, agent.services.journal);
  }

  async step(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const { context, title } = this.agent;
    const isUsable = this.program?.sandbox === sandbox && this.program.isAlive;
    if (!isUsable || (!this.prompt && this.agent.startedWith !== this.agent.settings)) this.stop();
    await this.settled;
    try {
      if (!this.prompt) await this.sendPrompt(sandbox, signal);
      if (this.prompt) await this.follow(this.prompt, sandbox, signal);
    } catch (error) {
      this.stop();
      await this.settled;
      if (!(error instanceof ProgramFailure)) throw error;
      const other = `\`pitwall resume ${context.root.alias} --agent NAME\` hands it to another agent`;
      context.pauseFor(`${title} ${error.message} The work is kept: ${other}, or else mend the cause.`);
    }
  }

  dropCalls(why: string): void {
    const { context, services } = this.agent;
    this.settled = Promise.all([this.settled, this.prompt?.abandon()]);
    this.prompt = undefined;
    const calls = context.session?.calls ?? [];
    if (calls.length > 0)
      context.record(...context.withdrawals(), ...unfinished(context, services, calls, () => why));
  }

  outcomesOf({ kind }: { kind: string }): NewEvent[] {
    const { context, services } = this.agent;
    if (kind !== "tool")
      return [{ type: "model.failed", ...context.sessionIds, error: "The engine stopped.", usage: null }];
    const why =
      "pitwall's engine stopped while it ran. It has not been run again. Look at what it did before you repeat it.";
    return unfinished(context, services, runningCalls(context.session), () => why);
  }

  /** A task that waits for the person keeps its program, and with it any server that the agent has started. */
  rest(): void {
    const { context, services } = this.agent;
    if (context.task.state !== "waiting") return this.stop();
    // No step follows a pause or a cancel that comes now.
    void services.journal
      .until(() => context.task.state !== "waiting", new AbortController().signal)
      .then(() => isActive(context.task.state) || this.stop());
  }

  close(): Promise<void> {
    this.stop();
    return this.settled.then(() => undefined);
  }

  private stop(): void {
    const { program, prompt } = this;
    this.program = this.prompt = undefined;
    if (!program) return;
    // A cancel lets the program put its history in order.
    this.settled = Promise.all([this.settled, prompt?.abandon()]).then(() => program.stop());
  }

  /** Or does one thing that must come first. The next step then tries again. */
  private async sendPrompt(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const { agent } = this;
    const { context } = agent;
    const { session } = context;
    const { symptom } = agent;
    agent.symptom = null;
    if (session?.calls.length) return this.answerLateCalls(session.calls);
    if (symptom) return this.close().then(() => handleStuck(context, symptom));
    const problem = context.budgetProblem();
    if (problem) return context.pauseFor(problem);

    const program = this.program ?? (await this.startProgram(sandbox, signal));
    if (!session || session.phase === "closed") return this.startSession(program);
    const outdated = this.whyOutdated(session, program);
    if (outdated) return closeSession(context, outdated);
    if (program.session !== session.id) return this.link(program, session, signal);
    if (context.task.state !== "running" || !mayTakeTurn(context, session)) return;
    const messages = context.task.messages.map(({ body }) => body);
    this.prompt = new Prompt(
      agent,
      program,
      this.contentOf(session, messages, program.takesImages),
      messages,
    );
  }

  private async startProgram(sandbox: Sandbox, signal: AbortSignal): Promise<HostedProcess> {
    const { agent } = this;
    const program = (this.program = new HostedProcess(agent.context, agent.services, sandbox));
    agent.startedWith = agent.settings;
    await program.start(agent.named.program, offeredTools(agent.toolbox.definitions), signal);
    return program;
  }

  private async startSession(program: HostedProcess): Promise<void> {
    const { context, services, grants } = this.agent;
    // They were for the session that asked.
    grants.clear();
    const skills = await skillsOf(context.root, context.store, services.folders);
    const { system, memory, ...opening } = await hostedOpening(context, services, skills);
    this.recordSession(opening, this.versionOf(program, { system, memory, skills }));
  }

  private versionOf(
    { version }: HostedProcess,
    { system, memory, skills }: Pick<AgentVersion, "system" | "memory" | "skills">,
  ): AgentVersion {
    const { context, named, toolbox } = this.agent;
    return programVersion(modelOf(context.task.binding.model, context.role), {
      ...{ system, memory, skills },
      tools: offeredTools(toolbox.definitions),
      program: { name: named.program.name === "custom" ? named.name : named.program.name, version },
    });
  }

  /** Lineage names one model and one release of the program for a session. */
  private whyOutdated(session: RuntimeSession, program: HostedProcess): RuntimeSession["closingCause"] {
    const { blobs } = this.agent.services.journal;
    if (session.phase !== "working") return session.closingCause ?? "asked";
    // After a repair, only an opening tells the agent of the calls whose outcome was lost.
    if (blobs.isPruned(session.id)) return "session-lost";
    const stored = AgentVersion.parse(blobs.get(session.agentVersion));
    const now = this.versionOf(program, stored);
    const differ = (...keys: (keyof AgentVersion)[]): boolean =>
      keys.some((key) => !isDeepStrictEqual(stored[key], now[key]));
    if (differ("provider", "model", "effort")) return "model-changed";
    return differ("program") ? "session-lost" : null;
  }

  /** Has the program open the session: as a new one until it has replied, and else from its own history. */
  private async link(program: HostedProcess, session: RuntimeSession, signal: AbortSignal): Promise<void> {
    const { context } = this.agent;
    if (session.turns === 0) {
      context.record({ type: "session.linked", ...context.sessionIds, id: await program.newSession(signal) });
    } else if (session.programId === undefined || !(await program.loadSession(session.programId, signal))) {
      this.stop();
      return closeSession(context, "session-lost");
    } else if (!context.workspace.shellLost) {
      context.record(context.message(RESTARTED));
    }
    program.session = session.id;
  }

  /** Calls whose program has stopped since they were made. The agent hears what became of them. */
  private answerLateCalls(calls: OpenCall[]): void {
    const { context, services, grants } = this.agent;
    const made = this.sinceLastRequest().filter((block) => block.type === "tool_use");
    for (const call of calls.filter(({ answer }) => answer?.allowed))
      // An agent may ask twice under one id, and only the last was answered.
      grants.add(grantFor(call, made.findLast(({ id }) => id === call.id)?.input));
    const why = ({ answer }: OpenCall): string => {
      if (!answer) return "you were stopped first. Make it again if you still need it.";
      if (answer.allowed)
        return "you were stopped while it waited. The developer has since allowed it, so make it again.";
      return `the developer denied it.${answer.reason ? ` Their reason: ${answer.reason}` : ""}`;
    };
    context.record(...context.withdrawals(), ...unfinished(context, services, calls, why));
  }

  /** The blocks of the latest reply, with its further calls. */
  private sinceLastRequest(): Block[] {
    const {
      context,
      services: { journal },
    } = this.agent;
    const after = journal.eventsOfType(context.task.id, "model.requested").at(-1)?.seq ?? 0;
    return journal
      .eventsOf(context.task.id, { after })
      .flatMap((event) =>
        event.type === "model.replied" || event.type === "tool.called"
          ? blocksIn(journal.blobs, event.body)
          : [],
      );
  }

  /** What got no reply is sent again, since a program that failed may not have kept it. Results are its own. */
  private contentOf(session: RuntimeSession, messages: string[], takesImages: boolean): ContentBlock[] {
    const {
      context,
      services: { journal },
    } = this.agent;
    const replied = journal.eventsOfType(context.task.id, "model.replied").at(-1)?.seq ?? 0;
    const unanswered = journal
      .eventsOf(context.task.id, { after: Math.max(replied, session.startSeq) })
      .flatMap((event) => (event.type === "model.requested" ? event.blocks : []));
    const blocks = [...unanswered, ...session.unsent, ...messages].flatMap((id) =>
      blocksIn(journal.blobs, id),
    );
    const wasCutShort = session.turns > 0 && !session.final;
    return [...(wasCutShort ? tagged("pitwall", GO_ON) : []), ...blocks].flatMap((block): ContentBlock[] => {
      if (block.type === "text") return [{ type: "text", text: block.text }];
      if (block.type !== "image") return [];
      const { media_type: mimeType, data } = block.source;
      return [takesImages ? { type: "image", mimeType, data } : { type: "text", text: NO_IMAGE }];
    });
  }

  private async follow(prompt: Prompt, sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const { context } = this.agent;
    const { result: ending, limitsHit } = await context.underQuotas(sandbox, signal, (guarded) =>
      prompt.follow(guarded),
    );
    if (ending === null) return;
    this.prompt = undefined;
    this.agent.grants.clear();
    // What it has finished needs no word of a limit that it got past.
    const limits = context.session?.final ? "" : await limitsHit();
    if (limits) context.record(context.message(limits.trim()));
    void context.workspace.checkpointCalls();
    if (!signal.aborted) await this.afterPrompt(ending, limits, signal);
  }

  private async afterPrompt(ending: Ending, limits: string, signal: AbortSignal): Promise<void> {
    const { context, title } = this.agent;
    if ("error" in ending) {
      const { error } = ending;
      throw error instanceof ProgramFailure
        ? new ProgramFailure(error.message + limits.replaceAll("\n", " "))
        : error;
    }
    if ("problem" in ending) return afterProblem(this.agent, ending.problem, signal);
    if (ending.stop === "refusal")
      return context.pauseFor(`${title} declined to go on. Reword the request with \`pitwall say\`.`);
    const short = (times: number): string => `${title} stopped short ${times} times (${ending.stop}).`;
    if (ending.stop !== "end_turn") mayRetry(context, "stoppedShort", short);
  }
}
