// The calls of one prompt: which the agent has reported, which wait to be judged, and the one result that each gets.
import { randomUUID } from "node:crypto";
import type { ToolCallUpdate } from "@agentclientprotocol/sdk";
import { messageOf } from "../../../protocol/failure.ts";
import { type OpenCall, runningCalls } from "../../../protocol/state.ts";
import { headline } from "../../../protocol/text.ts";
import { reviewAction } from "../authorize.ts";
import { execute, markerProblem } from "../builtin/execute.ts";
import { MAX_RESULT_LENGTH, type ToolContext } from "../builtin/tools/tool.ts";
import type { Authorization } from "../runtime.ts";
import {
  type DescribedCall,
  describeCall,
  isOwnTool,
  needsPermission,
  outputOf,
  withUpdate,
} from "./describe-call.ts";
import { Echo } from "./echo.ts";
import type { HostedProcess } from "./process.ts";
import type { HostedState } from "./state.ts";
import type { ToolResult } from "./tool-server.ts";
import { callResult, type Transcript, unfinished } from "./transcript.ts";
import type { Permission } from "./vendors/vendor.ts";

export const STOPPED = "pitwall has stopped this turn.";

/** A call that waits to be judged. */
interface Request {
  id: string;
  call: DescribedCall;
  allow(tools: ToolContext): void;
  /** Without a reason, it was never judged. */
  refuse(reason?: string): void;
}

export class Calls {
  readonly echo: Echo;
  /** What the agent has reported and not yet ended, by its id. */
  private readonly reported = new Map<string, ToolCallUpdate>();
  /** Those of them that go to pitwall's own tools, and are journalled when they arrive there. */
  private readonly hidden = new Set<string>();
  private readonly requests: Request[] = [];

  /** `abandoned` aborts when the prompt is over. */
  constructor(
    private readonly agent: HostedState,
    private readonly program: HostedProcess,
    private readonly transcript: Transcript,
    private readonly abandoned: AbortSignal,
  ) {
    this.echo = new Echo(program.sandbox);
  }

  get areOver(): boolean {
    return this.reported.size === 0 && !this.agent.context.session?.calls.length;
  }

  get hasRequest(): boolean {
    return this.requests.length > 0;
  }

  /** Returns a problem if the call has run unasked, and the policy would not have let it pass. */
  async report(update: ToolCallUpdate, isNew: boolean): Promise<string | null> {
    const { toolCallId: id } = update;
    // It has had its result, perhaps in an earlier prompt.
    if (!isNew && !this.reported.has(id) && this.program.knownCalls.has(id)) return null;
    const request = this.requests.find((waiting) => waiting.id === id);
    if (request) return hasEnded(update) ? this.withdraw(request, this.merge(update)) : null;
    const reported = this.merge(update);
    // Some agents that ask report a call as in progress first.
    const hasBegun = hasEnded(reported) || (reported.status === "in_progress" && !this.agent.asks);
    const unasked =
      hasBegun && !this.hidden.has(id) && !this.openCall(id) && describeCall(reported, this.program.root);
    if (unasked) {
      this.transcript.call(id, unasked);
      this.start(id, unasked, needsPermission(reported));
    }
    this.echo.soFar(id, outputOf(reported));
    if (!hasEnded(reported)) return null;
    this.forget(id);
    this.finish(id, outputOf(reported), reported.status === "failed");
    // The shipped programs report a call that they refuse by themselves as failed.
    const hasRun =
      reported.status === "completed" ||
      (reported.kind === "execute" && this.agent.named.program.name === "custom");
    return unasked && hasRun && this.agent.asks && needsPermission(reported) ? this.breachBy(unasked) : null;
  }

  requestPermission(update: ToolCallUpdate, answer: (permission: Permission) => void): void {
    const { context } = this.agent;
    const { toolCallId: id } = update;
    const reported = this.merge(update);
    if (this.hidden.has(id)) return answer("allow");
    // Another mode might not ask, and two requests about one call could not be told apart.
    if (reported.kind === "switch_mode" || this.requests.some((request) => request.id === id))
      return answer("reject");
    const call = describeCall(reported, this.program.root);
    // An answer is for what was shown, so a later request about a call is a call of its own.
    this.finish(id, "The agent asked about this call again.", false);
    this.transcript.call(id, call);
    this.requests.push({
      ...{ id, call },
      allow: () => answer("allow"),
      refuse: (reason) => {
        this.forget(id);
        // The protocol's answer has no room for it.
        if (reason) context.record(context.message(`${headline(call.summary, 300)}\n\n${reason}`));
        answer(reason ? "reject" : "cancelled");
      },
    });
  }

  /** A call of one of pitwall's own tools. Give its result to `finish` too. */
  requestTool(name: string, input: unknown, answer: (result: ToolResult, id: string) => void): void {
    const { agent } = this;
    const prepared = agent.toolbox.prepare(name, input);
    const [id, call] = [randomUUID(), { name, input, summary: prepared.summary, action: prepared.action }];
    this.transcript.call(id, call);
    this.requests.push({
      ...{ id, call },
      allow: (tools) =>
        void execute(agent, name, prepared, { ...tools, signal: this.abandoned })
          .catch((error: unknown) => ({ output: messageOf(error), failed: true }))
          .then(({ output, failed }) =>
            answer(
              { text: agent.context.mask(typeof output === "string" ? output : output.text), failed },
              id,
            ),
          ),
      refuse: (reason) => answer({ text: reason ?? STOPPED, failed: true }, id),
    });
  }

  /** Answers the oldest request, unless the person must. */
  async judgeNext(isCancelled: boolean, signal: AbortSignal): Promise<void> {
    const [request] = this.requests;
    if (!request) return;
    const tools = this.toolContext(signal);
    const authorization = isCancelled ? null : await this.authorize(request, tools);
    // An interrupt may have given the call its result meanwhile.
    signal.throwIfAborted();
    if (authorization?.decision === "ask") return;
    this.requests.shift();
    if (authorization?.decision === "allow") {
      this.start(request.id, request.call, authorization.writes);
      return request.allow(tools);
    }
    this.finish(request.id, authorization?.reason ?? `This call was not run: ${STOPPED}`, true);
    request.refuse(authorization?.reason);
  }

  finish(id: string, text: string, failed: boolean): void {
    const { context, services, stuck } = this.agent;
    const call = this.openCall(id);
    if (!call) return;
    context.record(callResult(context, services, call, text, failed));
    // An edit's summary names only its file, and its result may be empty.
    const isEdit = ["edit", "write"].includes(call.name) && !failed;
    stuck.record({ call: isEdit ? id : call.summary, result: text, failed });
    this.echo.end(id);
  }

  /** The prompt has ended. A call that only waits for an answer outlives it, and the next step deals with that. */
  close(): void {
    const { context, services } = this.agent;
    const running = runningCalls(context.session);
    this.echo.close();
    if (running.length === 0) return;
    context.workspace.willChange(null);
    context.record(...unfinished(context, services, running, () => "your turn ended before it did."));
  }

  /** The agent has ended a call without waiting for the answer, which must not then be taken for its start. */
  private async withdraw(request: Request, reported: ToolCallUpdate): Promise<string | null> {
    const { context } = this.agent;
    const { id, call } = request;
    // The person is only ever asked about the oldest.
    const withdrawals = request === this.requests[0] ? context.withdrawals() : [];
    this.requests.splice(this.requests.indexOf(request), 1);
    if (withdrawals.length > 0) {
      context.record(...withdrawals);
      context.wake();
    }
    const { allowed, reason } = this.openCall(id)?.answer ?? {};
    const hasRun = reported.status === "completed";
    if (hasRun) this.start(id, call, needsPermission(reported));
    const notRun = "This call was not run: the agent gave it up before it had its answer.";
    this.finish(id, hasRun ? outputOf(reported) : notRun, !hasRun);
    request.refuse(
      !allowed && reason ? `The developer denied this call. Their reason: ${reason}` : undefined,
    );
    return hasRun ? this.breachBy(call) : null;
  }

  private merge(update: ToolCallUpdate): ToolCallUpdate {
    const { toolCallId: id } = update;
    const call = withUpdate(this.reported.get(id), update);
    this.reported.set(id, call);
    this.program.knownCalls.add(id);
    if (needsPermission(call)) this.hidden.delete(id);
    else if (isOwnTool(call)) this.hidden.add(id);
    return call;
  }

  private async breachBy(call: DescribedCall): Promise<string | null> {
    const { context, title } = this.agent;
    const review = await reviewAction(await call.action(this.toolContext(this.abandoned)), context.policy);
    if (!review || review.decision === "allow") return null;
    const breach = `${title} ran \`${headline(context.mask(call.summary), 120)}\` without asking. ${review.reason}`;
    context.record(context.finding(breach));
    return `${breach} pitwall cannot hold it to your rules: look at what it did.`;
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
    const isGranted = grants.delete(grantFor(this.openCall(id) ?? call, call.input));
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
    if (writes) context.workspace.willChange(null);
    context.record({ type: "tool.started", ...context.sessionIds, call: id, name, summary, writes });
    if (name === "bash") this.echo.command(id, call.summary);
  }

  private forget(id: string): void {
    this.reported.delete(id);
    this.hidden.delete(id);
  }
}

/** All that the person was shown of a call, so that their answer covers no other. */
export function grantFor({ name, summary }: Pick<OpenCall, "name" | "summary">, input: unknown): string {
  return JSON.stringify([name, summary, input]);
}

function hasEnded({ status }: ToolCallUpdate): boolean {
  return status === "completed" || status === "failed";
}
