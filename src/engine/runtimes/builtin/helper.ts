// The helper of an `explore` call: a conversation of its own, on the session's cached prefix. Like the agent, it keeps
// its place in the journal, so a pause, a budget, a refused key and a restart all mean that it goes on later.
import { isSameService } from "../../../protocol/models.ts";
import type { OpenCall } from "../../../protocol/state.ts";
import { headline } from "../../../protocol/text.ts";
import type { Bill } from "../../../protocol/values.ts";
import { billOf } from "../../services/model/cost.ts";
import {
  beforeOpenSearches,
  type Block,
  hasOpenSearch,
  hasSearch,
  tagged,
  textOf,
  tokensIn,
} from "../../services/model/messages.ts";
import { backoffMs, type ModelOutcome } from "../../services/model/models.ts";
import type { ModelError, Reply, TokenCounts } from "../../services/model/provider.ts";
import type { RuntimeContext } from "../runtime.ts";
import { leaveFallback } from "./fallback.ts";
import { runHelperCalls } from "./helper-tools.ts";
import { HelperTranscript } from "./helper-transcript.ts";
import { omitImages } from "./images.ts";
import { callsIn, flawOf, refusalOf, searchesIn, summaryOf } from "./reply.ts";
import { roomFor } from "./results.ts";
import type { AgentState } from "./state.ts";
import type { ToolContext } from "./tools/tool.ts";
import { cachingOf, turnOutput } from "./window.ts";

const MAX_TURNS = 20;
/** Shares of the window: from where the helper must answer, and up to where results may fill it. */
const FULL_SHARE = 0.8;
const RESULTS_SHARE = 0.9;
/** Requests in a row that may fail before the helper gives up. A wait for the rate limit is no failure. */
const MAX_FAILURES = { billed: 3, free: 6 };
const MAX_TOPIC_LENGTH = 24;

const ANSWER_NOW = tagged(
  "pitwall",
  "You have no turns or no room left. Call no tool: answer now with what you have, and say what you could not check.",
);

export interface Answer {
  text: string;
  failed: boolean;
}

/** The next request: how many messages it repeats, and the blocks of one more. */
interface Draft {
  keeps: number;
  added: Block[];
  isLast: boolean;
}

/** Whether the agent may begin more work within its step. */
export function mayGoOn({ task, execution }: RuntimeContext): boolean {
  return task.state === "running" && !execution.attached;
}

/** Runs a helper from where it is. Null when it has paused, and its call stays open. */
export async function runHelper(
  agent: AgentState,
  call: OpenCall,
  brief: string,
  tools: ToolContext,
): Promise<Answer | null> {
  const stop = new AbortController();
  const end = (): void => stop.abort();
  agent.services.journal.until(() => !mayGoOn(agent.context), stop.signal).then(end, end);
  const waits = AbortSignal.any([tools.signal, stop.signal]);
  try {
    return await new Helper(agent, call, brief, tools, waits).run();
  } catch (error) {
    if (waits.aborted) return null;
    throw error;
  } finally {
    end();
  }
}

class Helper {
  private readonly ids: RuntimeContext["sessionIds"] & { call: string };
  private readonly transcript: HelperTranscript;
  /** Requests since the last whole reply, and how many of them count as failures. */
  private tries = 0;
  private failures = 0;
  /** For the next request: why the last reply was not taken, or that the service found the prompt too long. */
  private setback: { advice: string } | "overflow" | null = null;

  /** `waits` ends a wait once the task stops running. A request in flight, like the agent's own, is left to finish. */
  constructor(
    private readonly agent: AgentState,
    private readonly call: OpenCall,
    private readonly brief: string,
    private readonly tools: ToolContext,
    private readonly waits: AbortSignal,
  ) {
    this.ids = { ...agent.context.sessionIds, call: call.id };
    this.transcript = new HelperTranscript(agent, call.id);
  }

  async run(): Promise<Answer | null> {
    for (;;) {
      const answer = answerIn(this.transcript);
      if (answer) return answer;
      if (this.waits.aborted || !mayGoOn(this.agent.context)) return null;
      if (this.agent.isOutdated) return failure("The task has moved to another model.");
      const draft = await this.draft();
      if (draft.isLast && this.transcript.turns === 0)
        return failure("The context window is too small for a helper.");
      const problem = await this.ask(draft);
      if (problem) return failure(problem);
    }
  }

  /** Runs the last reply's calls, if they have yet to be answered. */
  private async draft(): Promise<Draft> {
    const { transcript } = this;
    const { messages, answered, turns } = transcript;
    const { promptLimit: limit } = this.agent;
    const last = messages.at(-1);
    const calls = last?.role === "assistant" ? callsIn(last.content) : [];
    const room = roomFor(limit * RESULTS_SHARE, transcript.tokensWith([]), calls.length);
    const news = last
      ? await runHelperCalls(this.agent, calls, { ...this.tools, room })
      : tagged("pitwall", this.brief);
    const tokens = transcript.tokensWith(news);
    // With no room for the last reply and its results, both are left out.
    if (this.setback === "overflow" || tokens + tokensIn(ANSWER_NOW) > limit)
      return {
        keeps: beforeOpenSearches(messages.slice(0, answered)).length,
        added: ANSWER_NOW,
        isLast: true,
      };

    // While the service has a search open, it takes nothing but results.
    if (hasOpenSearch(messages)) return { keeps: messages.length, added: news, isLast: false };
    const endsNow = !transcript.isLast && (turns >= MAX_TURNS - 1 || tokens > limit * FULL_SHARE);
    const advice = this.setback ? tagged("pitwall", this.setback.advice) : [];
    return {
      keeps: messages.length,
      added: [...news, ...advice, ...(endsNow ? ANSWER_NOW : [])],
      isLast: transcript.isLast || endsNow,
    };
  }

  /** Sends one request, unless the task has to stop first. Returns why the helper cannot go on, if it cannot. */
  private async ask({ keeps, added, isLast }: Draft): Promise<string | null> {
    const { agent, ids, waits, transcript } = this;
    const { context, services, model } = agent;
    const tokens = transcript.tokensWith(added);
    const cached = transcript.cachedTokens;
    const client = await agent.readyClient(model, tokens - cached, waits);
    const problem = context.budgetProblem();
    if (problem) context.pauseFor(problem);
    // During the wait, the task may have been stopped or given another model.
    if (waits.aborted || !mayGoOn(context) || agent.isOutdated || !isSameService(agent.model, model))
      return null;

    const counts = this.estimate(tokens, cached);
    const output = Math.round(context.task.usage.output / Math.max(1, context.task.spent.turns));
    context.hold(null);
    transcript.record({
      type: "helper.requested",
      ...ids,
      keeps,
      blocks: added.length > 0 ? [services.journal.blobs.put(added)] : [],
      isTurn: transcript.messages.at(-1)?.role !== "user",
      isLast,
      estimate: billOf(model.provider, model.name, context.task.binding.model.prices, { ...counts, output }),
    });
    this.setback = null;
    const outcome = await client.stream(transcript.request(turnOutput(agent, tokens)), {
      purpose: "explore",
      task: context.root.alias,
      subtask: context.task.subtask,
      signal: this.tools.signal,
      estimate: () => counts,
    });
    if ("error" in outcome) {
      const { action, reason } = outcome.error;
      const problem = await this.afterError(outcome.error, outcome.bill, isLast);
      const mayOmit = action === "omit-images" && isSameService(agent.model, model) && !agent.isOutdated;
      return mayOmit && omitImages(agent, model, reason) ? null : problem;
    }
    this.noteExpiry(outcome.bill);
    return this.afterReply(outcome, tokens, isLast);
  }

  private estimate(tokens: number, cached: number): TokenCounts {
    const caching = cachingOf(this.agent);
    if (caching === "none") return { input: tokens };
    return { cacheRead: cached, [caching === "marked" ? "cacheWrite" : "input"]: tokens - cached };
  }

  /** Nothing keeps a helper's own part of the cache warm while it is paused. */
  private noteExpiry({ cacheRead }: Bill): void {
    const { reply, answeredAt, sentAt } = this.transcript;
    const { context, capabilities } = this.agent;
    const tokens = reply ? reply.usage.cacheRead + reply.usage.cacheWrite - cacheRead : 0;
    if (tokens <= capabilities.cacheStepTokens || sentAt - answeredAt < capabilities.cacheTtlMs) return;
    const detail = `${Math.round((sentAt - answeredAt) / 60_000)} minutes had passed since a helper's last request`;
    context.record({
      type: "cache.missed",
      ...context.sessionIds,
      miss: { cause: "expired", tokens, detail },
    });
  }

  private async afterReply(
    { reply, bill }: Extract<ModelOutcome<Reply>, { reply: Reply }>,
    promptTokens: number,
    isLast: boolean,
  ): Promise<string | null> {
    const { agent, ids } = this;
    const { content, stopReason } = reply;
    if (stopReason === "refusal")
      return this.afterError({ action: "stop", reason: refusalOf(reply) }, bill, isLast);
    if (stopReason === "context_exceeded")
      return this.afterError(
        { action: "overflow", reason: "The reply ran past the context window." },
        bill,
        isLast,
      );
    const [flaw] = flawOf(reply) ?? [];
    if (flaw) {
      agent.context.record({ type: "helper.failed", ...ids, error: flaw, usage: bill });
      this.setback = { advice: `${flaw} Try again.` };
      return ++this.failures < MAX_FAILURES.billed ? null : flaw;
    }

    this.tries = this.failures = 0;
    const counted = bill.input + bill.cacheRead + bill.cacheWrite + bill.output;
    agent.context.record(...searchesIn(agent, content));
    this.transcript.record({
      type: "helper.replied",
      ...ids,
      blocks: [agent.services.journal.blobs.put(content)],
      stopReason,
      topic: headline(this.call.summary, MAX_TOPIC_LENGTH),
      doing: isLast ? [] : callsIn(content).map((call) => summaryOf(agent, call)),
      // The counts of a reply with a web search add up several passes over the prompt.
      contextTokens: hasSearch(content) ? promptTokens + tokensIn(content) : counted,
      usage: bill,
    });
    return null;
  }

  private async afterError(
    { action, reason, cause }: ModelError,
    usage: Bill | null,
    isLast: boolean,
  ): Promise<string | null> {
    const { agent, ids, tools } = this;
    const { context, services } = agent;
    context.record({
      type: "helper.failed",
      ...ids,
      error: tools.signal.aborted ? "Interrupted." : reason,
      usage,
    });
    tools.signal.throwIfAborted();
    if (action === "overflow" && !isLast) {
      this.setback = "overflow";
      return null;
    }
    // The key, the account or the model is at fault, which the agent's own request would meet too.
    if (action === "stop" && cause) {
      leaveFallback(agent);
      context.pauseFor(reason);
      return null;
    }
    if (action !== "retry") return reason;
    // In an outage that lasts, the agent takes over: it can wait, or change to the fallback.
    if (cause !== "rate-limit" && ++this.failures >= MAX_FAILURES[usage ? "billed" : "free"]) return reason;
    context.hold(`${reason} Trying again.`);
    await services.clock.sleep(backoffMs(this.tries++), this.waits);
    return null;
  }
}

/** Undefined while the helper has more to do. */
function answerIn({ messages, reply, turns, isLast }: HelperTranscript): Answer | undefined {
  const last = messages.at(-1);
  if (!reply || last?.role !== "assistant") return undefined;
  const text = textOf(last.content).trim();
  const wantsMore = callsIn(last.content).length > 0 || reply.stopReason === "pause_turn";
  if (wantsMore && !isLast && turns < MAX_TURNS) return undefined;
  if (wantsMore)
    return failure(
      `It ran out of turns or room.${text && ` Its last words were: ${text}`}`,
      "Ask a narrower question, or look for yourself.",
    );
  if (text === "") return failure("Its last reply had no text.");
  const notes = [
    isLast && "[The helper ran out of turns or room, so this may be incomplete.]",
    reply.stopReason === "max_tokens" && "[The answer was cut off at the output limit.]",
  ];
  return { text: [text, ...notes.filter(Boolean)].join("\n"), failed: false };
}

function failure(cause: string, advice = "Look for yourself."): Answer {
  return { text: `The helper gave no answer. ${cause}\n${advice}`, failed: true };
}
