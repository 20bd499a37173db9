// One prompt of a hosted agent, from when it is sent until the agent stops: its words, its calls and their permissions.
import { randomUUID } from "node:crypto";
import { setImmediate as nextTask } from "node:timers/promises";
import type { ContentBlock, SessionUpdate, StopReason, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { type OpenCall, runningCalls } from "../../../protocol/state.ts";
import { headline } from "../../../protocol/text.ts";
import { reviewAction } from "../authorize.ts";
import { execute, markerProblem } from "../builtin/execute.ts";
import { MAX_RESULT_LENGTH, type ToolContext } from "../builtin/tools/tool.ts";
import type { GatewayProblem } from "../gateway/gateway.ts";
import type { Authorization } from "../runtime.ts";
import {
  type DescribedCall,
  describeCall,
  isOwnTool,
  needsPermission,
  outputOf,
  withUpdate,
} from "./calls.ts";
import { Echo } from "./echo.ts";
import { type HostedProcess, type Listener, ProgramFailure } from "./process.ts";
import type { HostedState } from "./state.ts";
import type { ToolResult } from "./tool-server.ts";
import { callResult, Transcript, unfinished } from "./transcript.ts";

/** As long as a check may take. */
const SILENT_CALL_MS = 30 * 60_000;
/** A program that has not ended its prompt this long after a cancel is stopped. */
const CANCEL_MS = 10_000;
/** The agent's next request may overtake its report that a call has ended. */
const REPORT_MS = 1000;
const MAX_BACKLOG = 50_000;
const STOPPED = "pitwall has stopped this turn.";

/** A call that waits to be judged. */
interface Request {
  id: string;
  call: DescribedCall;
  allow(tools: ToolContext): void;
  /** Without a reason, it was never judged. */
  refuse(reason?: string): void;
}

type Problem = Pick<GatewayProblem, "reason" | "cause">;

/** How a prompt has ended. A `problem` pauses the task. */
export type Ending = { stop: StopReason } | { problem: Problem } | { error: unknown };

export class Prompt implements Listener {
  private readonly transcript: Transcript;
  private readonly echo: Echo;
  /** What the agent has reported and not yet ended, by its id. */
  private readonly reported = new Map<string, ToolCallUpdate>();
  /** Reported calls that are not journalled as such: those of pitwall's own tools. */
  private readonly hidden = new Set<string>();
  private readonly over = new Set<string>();
  private readonly requests: Request[] = [];
  /** What has arrived, to be journalled in order and only during a step. */
  private readonly backlog: (() => Promise<void> | void)[] = [];
  private readonly waiting = new Set<() => void>();
  private readonly ended: Promise<unknown>;
  private readonly tools = new AbortController();
  private ending: Ending | undefined;
  /** What went wrong with the latest request to the model. */
  private trouble: Problem | null = null;
  private isFollowed = false;
  private cancelledAt: number | null = null;
  private heardAt: number;

  /** Sends it. `messages` are the blobs of those that `content` takes off the task's queue. */
  constructor(
    private readonly agent: HostedState,
    private readonly program: HostedProcess,
    content: ContentBlock[],
    messages: string[],
  ) {
    this.transcript = new Transcript(agent.context, agent.services);
    this.echo = new Echo(program.sandbox);
    this.heardAt = agent.services.clock.steady();
    this.transcript.request(messages);
    program.listener = this;
    this.ended = program.prompt(content).then(
      (stop) => this.enqueue(() => void (this.ending ??= { stop })),
      (error: unknown) => this.enqueue(() => void (this.ending ??= { error })),
    );
  }

  /** Follows the agent until the prompt has ended, or (null) until a call waits for the task to go on. */
  async follow(signal: AbortSignal): Promise<Ending | null> {
    const { context } = this.agent;
    this.isFollowed = true;
    this.onActivity();
    this.wake();
    try {
      while (!this.ending) {
        signal.throwIfAborted();
        const [request] = this.requests;
        const isRunning = context.task.state === "running";
        if (this.backlog.length > 0) await this.backlog.shift()?.();
        else if (request && (this.isCancelled || (isRunning && !context.execution.attached)))
          await this.judge(request, signal);
        else if (request && !isRunning && runningCalls(context.session).length === 0) return null;
        else await this.untilNews(signal);
      }
    } catch (error) {
      this.ending ??= signal.aborted ? { stop: "cancelled" } : { error };
      this.cancel();
    } finally {
      this.isFollowed = false;
    }
    return this.close(this.ending);
  }

  /** Ends the prompt, if need be by stopping the program. It records nothing. */
  async abandon(): Promise<void> {
    const { program } = this;
    this.cancel();
    this.tools.abort();
    for (const request of this.requests.splice(0)) request.refuse();
    if (program.listener === this) program.listener = null;
    const over = new AbortController();
    const hasEnded = await Promise.race([
      this.ended.then(() => true),
      this.agent.services.clock.sleep(CANCEL_MS, over.signal).then(() => false),
    ]);
    over.abort();
    if (!hasEnded) await program.stop();
  }

  update(update: SessionUpdate): void {
    this.enqueue(async () => {
      const kind = update.sessionUpdate;
      if (kind === "tool_call") this.over.delete(update.toolCallId);
      if (kind === "tool_call" || kind === "tool_call_update") await this.onCall(update);
      if (
        (kind === "agent_message_chunk" || kind === "agent_thought_chunk") &&
        update.content.type === "text"
      )
        this.transcript.hear(update.content.text, kind === "agent_thought_chunk");
    });
  }

  output(call: string, text: string): void {
    this.enqueue(() => this.echo.more(call, text));
  }

  requestPermission(update: ToolCallUpdate): ReturnType<Listener["requestPermission"]> {
    const { context } = this.agent;
    return new Promise((answer) =>
      this.enqueue(() => {
        const { toolCallId: id } = update;
        this.over.delete(id);
        const reported = this.merge(update);
        if (this.hidden.has(id)) return answer("allow");
        // Another mode might not ask.
        if (reported.kind === "switch_mode") return answer("reject");
        const call = describeCall(reported, this.program.root);
        // An answer is for what was shown, so a second request about a call is a call of its own.
        if (this.openCall(id)) this.finish(id, "The agent asked about this call again.", false);
        this.transcript.call(id, call);
        this.requests.push({
          ...{ id, call },
          allow: () => answer("allow"),
          refuse: (reason) => {
            this.forget(id);
            if (reason) context.record(context.message(`${headline(call.summary, 300)}\n\n${reason}`));
            answer(reason ? "reject" : "cancelled");
          },
        });
      }),
    );
  }

  callTool(name: string, input: unknown): Promise<ToolResult> {
    const prepared = this.agent.toolbox.prepare(name, input);
    const [id, call] = [randomUUID(), { name, input, summary: prepared.summary, action: prepared.action }];
    return new Promise((answer) =>
      this.enqueue(() => {
        this.transcript.call(id, call);
        this.requests.push({
          ...{ id, call },
          allow: (tools) =>
            void execute(this.agent, name, prepared, { ...tools, signal: this.tools.signal })
              .catch((error: unknown) => ({ output: String(error), failed: true }))
              .then(({ output, failed }) => {
                const text = this.agent.context.mask(typeof output === "string" ? output : output.text);
                answer({ text, failed });
                this.enqueue(() => this.finishAndGoOn(id, text, failed));
              }),
          refuse: (reason) => answer({ text: reason ?? STOPPED, failed: true }),
        });
      }),
    );
  }

  /** A request is not paid for if the prompt is about to be cancelled, and waits while a call does. */
  async admit(closed: AbortSignal): Promise<string | null> {
    const { clock } = this.agent.services;
    const deadline = clock.steady() + REPORT_MS;
    while (this.program.listener === this && !closed.aborted) {
      const left = deadline - clock.steady();
      const mayYield = this.transcript.isCalling && left > 0 && this.agent.mustYield;
      if (this.isFollowed && !this.isCancelled && !mayYield) return null;
      await this.nextChange(closed, mayYield ? left : REPORT_MS);
    }
    return STOPPED;
  }

  onActivity(): void {
    this.heardAt = this.agent.services.clock.steady();
  }

  onOutcome(problem: GatewayProblem | null): void {
    if (this.isCancelled) return;
    this.enqueue(() => {
      this.trouble = problem;
      // The program would try again for minutes, or take the error for its answer.
      if (problem?.lasting) this.ending ??= { problem };
      else this.agent.context.hold(problem && `${problem.reason} The agent may try again.`);
    });
  }

  private get isCancelled(): boolean {
    return this.cancelledAt !== null;
  }

  private cancel(): void {
    if (this.isCancelled) return;
    this.cancelledAt = this.agent.services.clock.steady();
    if (!(this.ending && "stop" in this.ending && this.ending.stop !== "cancelled")) this.program.cancel();
  }

  private enqueue(handle: () => Promise<void> | void): void {
    this.onActivity();
    if (this.backlog.push(handle) === MAX_BACKLOG) {
      this.ending ??= { error: new ProgramFailure("sent more messages than pitwall can keep up with.") };
      void this.program.stop();
    }
    this.wake();
  }

  private wake(): void {
    for (const waiter of this.waiting) waiter();
  }

  /** Resolves when something arrives, the task is steered, the time is up or the signal aborts. */
  private async nextChange(signal: AbortSignal, ms: number): Promise<void> {
    const { context, services } = this.agent;
    const done = new AbortController();
    const stop = (): void => done.abort();
    const steering = (): string => `${context.task.state} ${context.execution.attached}`;
    const before = steering();
    this.waiting.add(stop);
    signal.addEventListener("abort", stop);
    await Promise.race([
      services.journal.until(() => steering() !== before, done.signal),
      services.clock.sleep(ms, done.signal),
    ]).catch(() => undefined);
    stop();
    this.waiting.delete(stop);
    signal.removeEventListener("abort", stop);
  }

  private async untilNews(signal: AbortSignal): Promise<void> {
    const { context, services } = this.agent;
    // It is the person who is silent.
    if (this.requests.length > 0 || context.task.state === "waiting") this.onActivity();
    const limit =
      this.reported.size > 0 ? Math.max(SILENT_CALL_MS, this.program.patienceMs) : this.program.patienceMs;
    const deadline = this.cancelledAt === null ? this.heardAt + limit : this.cancelledAt + CANCEL_MS;
    const left = deadline - services.clock.steady();
    if (left > 0) return this.nextChange(signal, left);
    const hung = new ProgramFailure(`has shown no sign of life for ${limit / 1000} s, and was stopped.`);
    this.ending = this.isCancelled ? { stop: "cancelled" } : { error: hung };
    await this.program.stop();
  }

  private merge(update: ToolCallUpdate): ToolCallUpdate {
    const { toolCallId: id } = update;
    const call = withUpdate(this.reported.get(id), update);
    this.reported.set(id, call);
    if (needsPermission(call)) this.hidden.delete(id);
    else if (isOwnTool(call)) this.hidden.add(id);
    return call;
  }

  private async onCall(update: ToolCallUpdate): Promise<void> {
    const { toolCallId: id } = update;
    if (this.over.has(id) || this.requests.some((request) => request.id === id)) return;
    const call = this.merge(update);
    const hasEnded = call.status === "completed" || call.status === "failed";
    // Some agents that ask report a call as in progress first.
    const hasBegun = hasEnded || (call.status === "in_progress" && !this.agent.asks);
    if (hasBegun && !this.hidden.has(id) && !this.openCall(id)) await this.startUnasked(id, call);
    this.echo.soFar(id, outputOf(call));
    if (!hasEnded) return;
    this.forget(id);
    this.finishAndGoOn(id, outputOf(call), call.status === "failed");
  }

  /** If the policy would not have let it pass, the task stops: pitwall cannot hold this agent to its rules. */
  private async startUnasked(id: string, reported: ToolCallUpdate): Promise<void> {
    const { context, title } = this.agent;
    const call = describeCall(reported, this.program.root);
    this.transcript.call(id, call);
    this.start(id, call, needsPermission(reported));
    if (!this.agent.asks || !needsPermission(reported) || reported.status === "failed") return;
    const review = await reviewAction(await call.action(this.toolContext(this.tools.signal)), context.policy);
    if (!review || review.decision === "allow") return;
    const problem = `${title} ran \`${headline(context.mask(call.summary), 120)}\` without asking. ${review.reason}`;
    context.record(context.finding(problem));
    this.ending ??= {
      problem: { reason: `${problem} pitwall cannot hold it to your rules: look at what it did.` },
    };
  }

  private async judge(request: Request, signal: AbortSignal): Promise<void> {
    const { id, call } = request;
    const tools = this.toolContext(signal);
    const authorization = this.isCancelled ? null : await this.authorize(request, tools);
    if (authorization?.decision === "ask") return;
    this.requests.shift();
    if (authorization?.decision === "allow") {
      this.start(id, call, authorization.writes);
      return request.allow(tools);
    }
    this.finish(id, authorization?.reason ?? `This call was not run: ${STOPPED}`, true);
    request.refuse(authorization?.reason);
    // The answer goes out before a cancel does.
    await nextTask();
    this.goOn();
  }

  private async authorize({ id, call }: Request, tools: ToolContext): Promise<Authorization> {
    const { context, grants } = this.agent;
    const { workspace } = context;
    const problem = markerProblem(this.agent, call.name, call.input);
    if (problem) return { decision: "deny", reason: problem };
    // The last turn's checkpoint must not hold this one's changes, nor this one's those of a second shell.
    await workspace.open(tools.signal);
    if (workspace.hasSecondShell) await workspace.checkpoint().catch(() => undefined);
    const action = await call.action(tools);
    const isGranted = grants.delete(JSON.stringify([call.name, call.input]));
    return context.authorize({ call: id, action, cwd: call.cwd, isGranted }, tools.signal);
  }

  private toolContext(signal: AbortSignal): ToolContext {
    const { context: runtime, stuck } = this.agent;
    const { sandbox } = this.program;
    return { sandbox, signal, runtime, room: MAX_RESULT_LENGTH, reportProgress: () => stuck.progressed() };
  }

  private openCall(id: string): OpenCall | undefined {
    return this.agent.context.session?.calls.find((call) => call.id === id);
  }

  private start(id: string, call: DescribedCall, writes: boolean): void {
    const { context } = this.agent;
    const { name, summary } = this.openCall(id) ?? call;
    context.workspace.touched ||= writes;
    context.record({ type: "tool.started", ...context.sessionIds, call: id, name, summary, writes });
    if (name === "bash") this.echo.command(id, call.summary);
  }

  private forget(id: string): void {
    this.reported.delete(id);
    this.hidden.delete(id);
    this.over.add(id);
  }

  private finish(id: string, text: string, failed: boolean): void {
    const { context, services, stuck } = this.agent;
    const call = this.openCall(id);
    if (!call) return;
    context.record(callResult(context, services, call, text, failed));
    // An edit's summary names only its file, and its result may be empty.
    const isEdit = ["edit", "write"].includes(call.name) && !failed;
    stuck.record({ call: isEdit ? id : call.summary, result: text, failed });
    this.echo.end(id);
  }

  private finishAndGoOn(id: string, text: string, failed: boolean): void {
    this.finish(id, text, failed);
    this.goOn();
  }

  /** Once a turn's calls are all over, the agent asks its model again, unless something must come between. */
  private goOn(): void {
    const { agent, transcript } = this;
    if (!transcript.isCalling || this.reported.size > 0 || agent.context.session?.calls.length) return;
    transcript.endTurn();
    agent.endTurn();
    if (this.isCancelled || agent.mustYield) this.cancel();
    else transcript.request();
    this.wake();
  }

  /** Leaves nothing of the prompt running, and gives what was in flight an outcome. */
  private async close(ending: Ending): Promise<Ending> {
    const { context, services } = this.agent;
    const { transcript, trouble, isCancelled: wasCancelled } = this;
    const stop = "stop" in ending ? ending.stop : null;
    await this.abandon();
    context.hold(null);
    // A call that waits for an answer outlives the program, and the next step deals with it.
    const why = (): string => "your turn ended before it did.";
    if (runningCalls(context.session).length > 0) {
      context.workspace.touched = true;
      context.record(...unfinished(context, services, runningCalls(context.session), why));
    }
    this.echo.close();
    // Some programs report a failed request as their answer.
    const outcome =
      trouble !== null && !wasCancelled && !("problem" in ending) ? { problem: trouble } : ending;
    const isAnswer = "stop" in outcome && stop !== "cancelled" && !context.session?.calls.length;
    if (isAnswer && (transcript.hasWords || !wasCancelled)) transcript.close(stop === "end_turn");
    else
      transcript.fail(
        "problem" in outcome ? outcome.problem.reason : stop ? "Interrupted." : "The agent stopped.",
      );
    return wasCancelled && "stop" in outcome ? { stop: "end_turn" } : outcome;
  }
}
