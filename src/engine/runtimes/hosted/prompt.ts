// One prompt of a hosted agent, from when it is sent until the agent stops: what arrives meanwhile, and when to end it.
import { setImmediate as nextTask } from "node:timers/promises";
import type { ContentBlock, SessionUpdate, StopReason, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { runningCalls } from "../../../protocol/state.ts";
import { unlessAborted } from "../../../sandbox/unless-aborted.ts";
import type { GatewayProblem } from "../gateway/gateway.ts";
import { Calls, STOPPED } from "./calls.ts";
import type { Problem } from "./problems.ts";
import { type HostedProcess, type Listener, ProgramFailure } from "./process.ts";
import type { HostedState } from "./state.ts";
import type { ToolResult } from "./tool-server.ts";
import { Transcript } from "./transcript.ts";
import type { Permission } from "./vendors/vendor.ts";

/** As long as a check may take. */
const SILENT_CALL_MS = 30 * 60_000;
/** A program that has not ended its prompt this long after a cancel is stopped. */
const CANCEL_MS = 10_000;
/** The agent's next request may overtake its report that a call has ended. */
const REPORT_MS = 1000;
const MAX_BACKLOG = 50_000;

/** How a prompt has ended. */
export type Ending = { stop: StopReason } | { problem: Problem } | { error: unknown };

export class Prompt implements Listener {
  private readonly transcript: Transcript;
  private readonly calls: Calls;
  /** What has arrived, to be journalled in order and only during a step. */
  private readonly backlog: (() => Promise<void> | void)[] = [];
  private readonly waiting = new Set<() => void>();
  private readonly ended: Promise<unknown>;
  private readonly abandoned = new AbortController();
  private ending: Ending | undefined;
  /** What went wrong with the latest request to the model. */
  private trouble: Problem | null = null;
  /** That request may be tried again, and has not been yet. */
  private isBackingOff = false;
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
    this.calls = new Calls(agent, program, this.transcript, this.abandoned.signal);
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
        this.cancelRetryIfDue();
        const { hasRequest } = this.calls;
        const isRunning = context.task.state === "running";
        if (this.backlog.length > 0) await this.backlog.shift()?.();
        else if (hasRequest && (this.isCancelled || (isRunning && !context.execution.attached)))
          // The answer goes out before any cancel does.
          await this.calls.judgeNext(this.isCancelled, signal).then(() => nextTask());
        else if (hasRequest && !isRunning && runningCalls(context.session).length === 0) return null;
        else await this.untilNews(signal);
        if (!signal.aborted && this.transcript.isCalling && this.calls.areOver) this.endTurn();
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
    this.abandoned.abort();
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
      if (kind === "tool_call" || kind === "tool_call_update") {
        const reason = await this.calls.report(update, kind === "tool_call");
        if (reason) this.ending ??= { problem: { reason } };
      } else if (kind === "agent_message_chunk" || kind === "agent_thought_chunk") {
        if (update.content.type === "text")
          this.transcript.hear(update.content.text, kind === "agent_thought_chunk");
      }
    });
  }

  output(call: string, text: string): void {
    this.enqueue(() => this.calls.echo.more(call, text));
  }

  requestPermission(call: ToolCallUpdate): Promise<Permission> {
    return this.untilAnswered<Permission>("cancelled", (answer) =>
      this.calls.requestPermission(call, answer),
    );
  }

  callTool(name: string, input: unknown): Promise<ToolResult> {
    return this.untilAnswered<ToolResult>({ text: STOPPED, failed: true }, (answer) =>
      this.calls.requestTool(name, input, (result, id) => {
        this.enqueue(() => this.calls.finish(id, result.text, result.failed));
        answer(result);
      }),
    );
  }

  /** A request is not paid for if the prompt is about to be cancelled, and waits while a call does. */
  async admit(closed: AbortSignal): Promise<string | null> {
    const { clock } = this.agent.services;
    const deadline = clock.steady() + REPORT_MS;
    while (this.program.listener === this && !closed.aborted) {
      this.cancelRetryIfDue();
      const left = deadline - clock.steady();
      const mayYield = this.transcript.isCalling && left > 0 && this.agent.mustYield;
      if (this.isFollowed && !this.isCancelled && !mayYield) {
        if (this.isBackingOff) this.enqueue(() => this.agent.context.hold(null));
        this.isBackingOff = false;
        return null;
      }
      await this.nextChange(closed, mayYield ? left : REPORT_MS);
    }
    return STOPPED;
  }

  onActivity(): void {
    this.heardAt = this.agent.services.clock.steady();
  }

  onOutcome(problem: GatewayProblem | null): void {
    if (this.isCancelled) return;
    this.isBackingOff = problem?.lasting === false;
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
    this.wake();
  }

  /** A program may go on trying for minutes, which a pause, a message or another model need not wait for. */
  private cancelRetryIfDue(): void {
    if (this.isBackingOff && !this.transcript.isCalling && this.agent.mustYield) this.cancel();
  }

  private enqueue(handle: () => Promise<void> | void): void {
    this.onActivity();
    if (this.backlog.push(handle) === MAX_BACKLOG) {
      this.ending ??= { error: new ProgramFailure("sent more messages than pitwall can keep up with.") };
      void this.program.stop();
    }
    this.wake();
  }

  /** Gives `fallback` if the prompt is abandoned first. */
  private untilAnswered<Answer>(
    fallback: Answer,
    ask: (answer: (given: Answer) => void) => void,
  ): Promise<Answer> {
    const answered = new Promise<Answer>((answer) => this.enqueue(() => ask(answer)));
    return unlessAborted(answered, this.abandoned.signal).catch(() => fallback);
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
      services.journal.until(() => steering() !== before, done.signal, context.task.id),
      services.clock.sleep(ms, done.signal),
    ]).catch(() => undefined);
    stop();
    this.waiting.delete(stop);
    signal.removeEventListener("abort", stop);
  }

  private async untilNews(signal: AbortSignal): Promise<void> {
    const { context, services } = this.agent;
    // It is the person who is silent.
    if (this.calls.hasRequest || context.task.state === "waiting") this.onActivity();
    const limit = Math.max(this.program.patienceMs, this.calls.areOver ? 0 : SILENT_CALL_MS);
    const deadline = this.cancelledAt === null ? this.heardAt + limit : this.cancelledAt + CANCEL_MS;
    const left = deadline - services.clock.steady();
    if (left > 0) return this.nextChange(signal, left);
    const hung = new ProgramFailure(`has shown no sign of life for ${limit / 1000} s, and was stopped.`);
    this.ending = this.isCancelled ? { stop: "cancelled" } : { error: hung };
    await this.program.stop();
  }

  /** Once a turn's calls are all over, the agent asks its model again, unless something must come between. */
  private endTurn(): void {
    const { agent, transcript } = this;
    transcript.endTurn();
    agent.endTurn();
    if (this.isCancelled || agent.mustYield) this.cancel();
    else transcript.request();
    this.wake();
  }

  /** Leaves nothing of the prompt running, and gives what was in flight an outcome. */
  private async close(ending: Ending): Promise<Ending> {
    const { context } = this.agent;
    const { transcript, trouble, isCancelled: wasCancelled } = this;
    const stop = "stop" in ending ? ending.stop : null;
    await this.abandon();
    context.hold(null);
    this.calls.close();
    // Some programs report a failed request as their answer.
    const outcome =
      trouble !== null && !wasCancelled && !("problem" in ending) ? { problem: trouble } : ending;
    const isAnswer = "stop" in outcome && stop !== "cancelled" && !context.session?.calls.length;
    // Some answer a cancel as if they had finished, and the work would then be delivered half done.
    if (isAnswer && (transcript.hasWords || !wasCancelled))
      transcript.close(stop === "end_turn" && !wasCancelled);
    else
      transcript.fail(
        "problem" in outcome ? outcome.problem.reason : stop ? "Interrupted." : "The agent stopped.",
      );
    // Some answer a cancel with an error.
    const isByCancel =
      stop !== null || ("error" in ending && ending.error instanceof ProgramFailure && this.program.isAlive);
    return wasCancelled && isByCancel ? { stop: "end_turn" } : outcome;
  }
}
