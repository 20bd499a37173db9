// The runtime for an agent in its own interface. A turn lasts from when the program starts to work until it is quiet.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { NewEvent } from "../../../protocol/events.ts";
import { isActive, type RuntimeSession } from "../../../protocol/state.ts";
import { type TerminalAgent, terminalOf } from "../../../protocol/terminal.ts";
import { printable, shorten } from "../../../protocol/text.ts";
import { NO_BILL } from "../../../protocol/values.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { type Block, blocksIn, toolResult } from "../../services/model/messages.ts";
import { AgentVersion, fileList } from "../../services/prompts.ts";
import { mayRetry } from "../../workspace/retries.ts";
import { SIGNED_IN_HOME } from "../../workspace/sign-in.ts";
import { closeSession } from "../between-turns.ts";
import { hostedOpening } from "../opening.ts";
import { ProgramAgent, programVersion } from "../program-agent.ts";
import { readyProgram } from "../programs.ts";
import type { Agent, AgentRuntime, RuntimeContext } from "../runtime.ts";
import { ProgramHome } from "./home.ts";
import { inWords, launch, type Launched, modelFor, type TerminalServices } from "./launch.ts";
import { programIn, type TerminalProgram } from "./program.ts";
import { VENDORS } from "./vendors.ts";

const POLL_MS = 100;
const CHECKPOINT_MS = 2000;
/** In a large workspace, checkpoints take no more than this part of the time. */
const CHECKPOINT_SHARE = 0.1;
const MAX_LAST_WORDS = 400;

const CALL_NAME = "program";

const GO_ON =
  "You were stopped in the middle of your work, and what you had running has ended. Look at what a command did before you repeat it, and go on.";

export function terminalRuntime(services: TerminalServices): AgentRuntime {
  return { createAgent: (context) => new InteractiveAgent(context, services) };
}

class InteractiveAgent extends ProgramAgent implements Agent {
  private launched: Launched | undefined;

  constructor(
    context: RuntimeContext,
    private readonly services: TerminalServices,
  ) {
    super(context, services.journal);
  }

  async step(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const { context, launched } = this;
    const program = programIn(sandbox);
    const isUsable = program?.exitCode === undefined && context.session?.phase === "working";
    if (!launched || !program || !isUsable) return this.open(sandbox, signal);
    if (program.problem !== null) return context.pauseFor(program.problem);
    if (program.status === "working") return this.takeTurn(launched, [], signal);

    const messages = context.task.messages.map(({ body }) => body);
    if (messages.length === 0) return;
    // A prompt of its sign-in would take the message for a code.
    const isSigningIn = program.isSignedOut && context.session.programId === undefined;
    program.refusedMessage =
      isSigningIn || !(await program.enter(await inWords(this.blocksOf(messages), launched.home)));
    if (!program.refusedMessage) return this.takeTurn(launched, messages, signal, () => program.submit());
  }

  dropCalls(why: string): void {
    this.context.record(...this.results(`Stopped: ${why}`));
  }

  outcomesOf(): NewEvent[] {
    return [...this.results("Stopped: pitwall's engine stopped."), this.context.message(GO_ON)];
  }

  rest(): void {
    // The program watches the task's state by itself, since a task that waits can be paused without a step.
  }

  async close(): Promise<void> {
    const { launched } = this;
    this.launched = undefined;
    await launched?.program.stop();
    await launched?.closed;
  }

  private get agent(): TerminalAgent {
    const agent = terminalOf(this.context.task.binding);
    if (!agent) throw new Error("The task's agent has no interface of its own.");
    return agent;
  }

  /** One step towards a running program: it ends a session that cannot go on, begins one, or starts the program. */
  private async open(sandbox: Sandbox, signal: AbortSignal): Promise<void> {
    const { context, services, agent } = this;
    await this.close();
    if (agent.signIn && context.root.withoutSecrets)
      return context.pauseFor(
        `A stranger's code gets no sign-in. Hand the task to an agent with an API key.`,
      );
    const problem = agent.signIn ? null : context.budgetProblem();
    if (problem) return context.pauseFor(problem);
    const { commands, home: folder, version } = await readyProgram(context, sandbox, signal);
    const home = new ProgramHome(sandbox.control, `${folder}/${agent.signIn ? SIGNED_IN_HOME : "terminal"}`);
    const { session } = context;
    if (!session || session.phase === "closed") return this.startSession(version);
    if (session.calls.length > 0) return this.dropCalls("its program had ended.");
    if (session.phase !== "working" || this.isOutdated(session, version))
      return closeSession(context, "model-changed");
    const isNew = session.turns === 0;
    if (!isNew && (session.programId === undefined || !(await home.holds(session.id))))
      return closeSession(context, "rewound");

    const messages = isNew ? context.task.messages.map(({ body }) => body) : [];
    const request = { agent, sandbox, home, command: commands.program, session };
    const news = isNew ? this.blocksOf(messages) : null;
    const launched = (this.launched = await launch(context, services, { ...request, news }, signal));
    context.workspace.shellLost = false;
    if (isNew) await this.takeTurn(launched, [...session.unsent, ...messages], signal);
    else while (launched.program.status === "working" && !signal.aborted) await sleep(POLL_MS);
    const { exitCode } = launched.program;
    // It has no conversation to continue.
    if (!isNew && exitCode) return closeSession(context, "rewound");
    if (typeof exitCode === "number" && (isNew ? exitCode !== 0 : context.task.messages.length > 0))
      context.pauseFor(`${agent.title} exited with code ${exitCode}.${this.lastWords(launched.program)}`);
  }

  private async startSession(release: string | null): Promise<void> {
    const { system, memory, ...opening } = await hostedOpening(this.context, this.services);
    this.recordSession(opening, this.versionOf(release, { system, memory }));
  }

  private versionOf(
    release: string | null,
    { system, memory }: Pick<AgentVersion, "system" | "memory">,
  ): AgentVersion {
    const { agent } = this;
    const model = modelFor(this.context.task, agent) ?? { name: `${agent.title}'s choice`, effort: null };
    const program = { name: `${agent.name} --terminal`, version: release };
    return programVersion(model, { system, memory, skills: [], tools: [], program });
  }

  /** Lineage names one model and one release of the program for a session. */
  private isOutdated(session: RuntimeSession, release: string | null): boolean {
    const { blobs } = this.services.journal;
    const stored = AgentVersion.parse(blobs.get(session.agentVersion));
    return JSON.stringify(stored) !== JSON.stringify(this.versionOf(release, stored));
  }

  /**
   * A turn is one reply, whose calls stand for the program's work: each lasts until a checkpoint finds changes. So
   * lineage, rewinds and recovery read it as any other. `begin` runs once its start is on record.
   */
  private async takeTurn(
    { program }: Launched,
    blocks: string[],
    signal: AbortSignal,
    begin?: () => void,
  ): Promise<void> {
    const { context, agent } = this;
    const { sessionIds: ids } = context;
    const first = this.newCall();
    const calls = [{ id: first.call, name: first.name, summary: first.summary }];
    const reply = { body: first.body, text: "", calls, final: true, sentAt: this.services.clock.now() };
    // The gateway bills each request. What goes past it has a cost that nobody here knows.
    const usage = agent.signIn ? { ...NO_BILL, usd: null } : NO_BILL;
    context.record(
      { type: "model.requested", ...ids, blocks },
      { type: "model.replied", ...ids, ...reply, sentDigest: "", usage },
      started(first),
    );
    begin?.();
    try {
      for (let dueAt = 0; program.status === "working" && program.problem === null && !signal.aborted;) {
        this.link(program);
        if (performance.now() >= dueAt) dueAt = await this.followChanges();
        await sleep(POLL_MS);
      }
      const isPaused = !isActive(context.task.state) && context.task.state !== "waiting";
      const goesOn = !isPaused && context.session?.phase === "working";
      if (signal.aborted && goesOn) await program.interrupt(VENDORS[agent.name].escapes);
      if (signal.aborted && !goesOn) await program.stop();
      this.link(program);
    } finally {
      this.endTurn(program);
    }
    await context.workspace.checkpoint().catch(() => undefined);
    if (program.problem !== null) context.pauseFor(program.problem);
  }

  private endTurn(program: TerminalProgram): void {
    const { context, agent } = this;
    const wasStopped = program.exitCode === null || program.problem !== null;
    context.record(
      // A screen may show the sign-in, which nothing of pitwall's may hold.
      ...this.results(agent.signIn ? "" : context.mask(program.screen)),
      ...(wasStopped && context.session?.phase === "working" ? [context.message(GO_ON)] : []),
    );
    // After an interrupt, the task says so for as long as the program stays quiet.
    program.shown = "quiet";
    const lost = (times: number): string => `${agent.title} lost its sandbox ${times} times.`;
    if (program.exitCode === null) mayRetry(context, "lostShells", lost);
  }

  /** The program has a conversation to continue, once it has got past its sign-in. */
  private link({ isSignedOut }: TerminalProgram, hasWorked = false): void {
    const { context } = this;
    if (context.session?.programId === undefined && (hasWorked || !isSignedOut))
      context.record({ type: "session.linked", ...context.sessionIds, id: "last" });
  }

  /** Takes a checkpoint, and returns when the next is due. */
  private async followChanges(): Promise<number> {
    const { context, launched } = this;
    const [before, startedAt] = [context.execution.checkpoint ?? context.task.base.commit, performance.now()];
    // A command of the program's may hold git's lock, and the next try is soon.
    const after = await context.workspace.checkpoint().catch(() => before);
    const files = after === before ? [] : await context.store.changedFiles(before, after);
    if (files.length > 0 && launched) {
      const next = this.newCall();
      context.record(...this.results(`Changed:\n${fileList(files)}`), next, started(next));
      this.link(launched.program, true);
    }
    const now = performance.now();
    return now + Math.max(CHECKPOINT_MS, (now - startedAt) / CHECKPOINT_SHARE);
  }

  private newCall(): Extract<NewEvent, { type: "tool.called" }> {
    const call = randomUUID();
    const body = this.services.journal.blobs.put([
      { type: "tool_use", id: call, name: CALL_NAME, input: {} },
    ]);
    const summary = `${this.agent.title} at work`;
    return { type: "tool.called", ...this.context.sessionIds, call, name: CALL_NAME, summary, body };
  }

  private results(text: string): NewEvent[] {
    const { context, services } = this;
    return (context.session?.calls ?? []).map(({ id: call }) => {
      const body = services.journal.blobs.put(toolResult(call, text, false));
      return { type: "tool.finished", ...context.sessionIds, call, failed: false, body };
    });
  }

  private lastWords({ screen }: TerminalProgram): string {
    if (this.agent.signIn) return "";
    const words = printable(this.context.mask(screen)).split("\n").slice(-4).join(" ").replace(/\s+/g, " ");
    return ` Its screen ended with: ${shorten(words.trim(), MAX_LAST_WORDS)}`;
  }

  private blocksOf(bodies: string[]): Block[] {
    return bodies.flatMap((body) => blocksIn(this.services.journal.blobs, body));
  }
}

function started(called: Extract<NewEvent, { type: "tool.called" }>): NewEvent {
  const { task, execution, session, call, name, summary } = called;
  return { type: "tool.started", task, execution, session, call, name, summary, writes: true };
}
