import { type BoundModel, isSameService, modelInWords, withLearnt } from "../../../protocol/models.ts";
import { CLAUDE_PROVIDERS } from "../../../protocol/providers.ts";
import type { RuntimeSession } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import { windowTooSmall } from "../../services/model/bind.ts";
import { backoffMs, type ModelClient } from "../../services/model/models.ts";
import type { Release } from "../../services/model/prefix-gate.ts";
import type { ModelError } from "../../services/model/provider.ts";
import { mayRetry } from "../../workspace/retries.ts";
import { MAX_OPENING_SHARE } from "../opening.ts";
import { mayTakeTurn } from "../between-turns.ts";
import type { RuntimeContext } from "../runtime.ts";
import { cacheMissOf, keepWarm } from "./cache.ts";
import { summaryReserve } from "./compaction.ts";
import { changeModelInOutage, leaveFallback } from "./fallback.ts";
import { hasTooManyImages, omitImages } from "./images.ts";
import { recordReply } from "./reply.ts";
import type { AgentState } from "./state.ts";
import { estimatePrompt, isCacheCold, nextRequestTokens, pendingBlocks, turnOutput } from "./window.ts";

/** When its cache has expired, a transcript up to this size, or twice its opening, is still sent again. */
const SHORT_TRANSCRIPT_TOKENS = 20_000;

/** Sends the model what is new, and records its reply or why there is none. */
export async function takeTurn(
  agent: AgentState,
  session: RuntimeSession,
  signal: AbortSignal,
): Promise<void> {
  const { context, services } = agent;
  if (!mayTakeTurn(context, session) || !maySend(agent, session)) return;

  const { model } = agent;
  const { caches, cacheTtlMs } = agent.capabilities;
  const shared = `${model.baseUrl} ${model.keyFingerprint} ${session.agentVersion}`;
  // Attempts at one task share the rest of their opening too.
  const opening = [shared, `${shared} ${session.projectPart}`, `${shared} ${session.unsent.join()}`];
  const prefixes = session.turns === 0 && caches ? opening : [];
  const release = await services.models.prefixes.enter(prefixes, cacheTtlMs, signal);
  try {
    const client = await agent.readyClient(
      model,
      nextRequestTokens(agent, session) - session.cachedTokens,
      signal,
    );
    signal.throwIfAborted();
    // During the wait, a message may have arrived, a budget been used up or another model been chosen.
    const current = context.session;
    if (current?.phase === "working" && isStillUsed(agent, model) && maySend(agent, current))
      await send(agent, current, client, release, signal);
  } finally {
    release(false);
  }
}

function isStillUsed(agent: AgentState, model: BoundModel): boolean {
  return !agent.isOutdated && isSameService(agent.model, model);
}

/** When it returns false, the task has been paused or its session has begun to close. */
function maySend(agent: AgentState, session: RuntimeSession): boolean {
  const { context, services } = agent;
  const { promptLimit: limit, model } = agent;
  const tokens = nextRequestTokens(agent, session);
  const problem = context.budgetProblem();
  const room =
    session.turns === 0 && session.cause === "context-full"
      ? limit * MAX_OPENING_SHARE
      : limit - summaryReserve(services.folders);
  const isLong = session.contextTokens > Math.max(SHORT_TRANSCRIPT_TOKENS, 2 * session.openingTokens);
  if (problem) {
    context.pauseFor(problem);
  } else if (isLong && isCacheCold(agent, session, services.clock.now())) {
    context.record(context.closingSession("cache-cold"));
  } else if (hasTooManyImages(agent, session)) {
    context.record(context.closingSession("context-full"));
  } else if (tokens > room) {
    const need = `instructions and notes alone take about ${tokens}`;
    compactOrPause(
      context,
      session,
      limit < context.task.binding.model.maxContextTokens
        ? windowTooSmall(model, `the goal, ${need}, which leaves too little for the work`)
        : `Goal, ${need} of the window's ${limit} tokens, so compaction cannot make room. Raise context.maxTokens.`,
    );
  } else {
    return true;
  }
  return false;
}

async function send(
  agent: AgentState,
  session: RuntimeSession,
  client: ModelClient,
  release: Release,
  signal: AbortSignal,
): Promise<void> {
  const { context, services } = agent;
  const { workspace, sessionIds } = context;
  const { model } = agent;
  const promptTokens = nextRequestTokens(agent, session);
  const maxTokens = turnOutput(agent, promptTokens);
  agent.stopWarming();
  context.hold(null);
  const sentAt = services.clock.now();
  context.record({ type: "model.requested", ...sessionIds, blocks: pendingBlocks(agent, session) });
  void workspace.checkpointCalls();
  // The session as it is now has the new blocks in its transcript, and no longer among the unsent ones.
  const sent = context.session ?? session;
  const outcome = await agent.stream(client, agent.transcript.request(maxTokens), {
    purpose: "turn",
    signal,
    estimate: () => estimatePrompt(agent, sent, session.model, sentAt),
    onStart: () => release(true),
  });
  if ("error" in outcome) {
    release(false);
    const request = { model, sentAt, promptTokens, maxTokens, bill: outcome.bill };
    return handleError(agent, session, outcome.error, request, signal);
  }

  agent.failedRequests = 0;
  agent.outage = null;
  const miss = cacheMissOf(agent, session, model, outcome.bill, sentAt);
  if (miss) context.record({ type: "cache.missed", ...sessionIds, miss });
  if (outcome.reply.stopReason === "context_exceeded") {
    context.record(agent.modelFailed("The reply ran past the context window.", outcome.bill));
    compactOrPause(context, session, "The task does not fit in the model's context window.");
  } else {
    recordReply(agent, outcome.reply, outcome.bill, sentAt);
  }
  keepWarm(agent);
}

interface FailedRequest {
  model: BoundModel;
  sentAt: number;
  promptTokens: number;
  maxTokens: number;
  bill: Bill | null;
}

async function handleError(
  agent: AgentState,
  session: RuntimeSession,
  { action, reason, cause, contextTokens }: ModelError,
  { model, sentAt, promptTokens, maxTokens, bill }: FailedRequest,
  signal: AbortSignal,
): Promise<void> {
  const { context, services } = agent;
  const { aborted } = signal;
  context.record(agent.modelFailed(aborted ? "Interrupted." : reason, bill));
  if (aborted || !isStillUsed(agent, model)) return;
  const failures = agent.failedRequests;
  agent.failedRequests = action === "retry" ? failures + 1 : 0;
  if (cause !== "outage") agent.outage = null;
  if (action === "omit-images" && omitImages(agent, model, reason)) return;
  const mayBeOutputLimit = action === "simplify" || (action === "overflow" && !contextTokens);

  if (action === "retry") {
    if (cause === "outage" && changeModelInOutage(agent, reason, sentAt, bill !== null)) return;
    const broken = (times: number): string =>
      `${times} replies in a row broke off, and each may have been billed. ${reason}`;
    if (bill && !mayRetry(context, "brokenStreams", broken)) return;
    context.hold(`${reason} Trying again.`);
    if (context.task.state === "running") await services.clock.sleep(backoffMs(failures), signal);
  } else if (mayBeOutputLimit && maxTokens > agent.capabilities.outputTokens.usual) {
    // The next step asks for the usual limit, which this server has taken before.
    agent.refusesLongReplies.add(model.name);
  } else if (action === "overflow") {
    if (contextTokens && contextTokens < (model.contextTokens ?? Infinity)) {
      context.record(agent.bound(withLearnt(context.task.binding.model, context.role, { contextTokens })));
      // The next step asks for less output, compacts, or says that the window is too small.
      if (promptTokens + maxTokens > contextTokens) return;
    }
    compactOrPause(context, session, reason);
  } else if (action === "restart") {
    compactOrPause(context, session, reason, "rejected");
  } else if (action !== "simplify" || session.turns > 0 || !simplify(agent, reason)) {
    // A fallback that cannot be used must not be what a resume meets again.
    leaveFallback(agent);
    if (cause === "billing") await context.pauseAtLimit(reason);
    else context.pauseFor(reason);
  }
}

/** Gives up what the server has refused: thinking alone where that is enough, or else every optional feature. */
function simplify(agent: AgentState, reason: string): boolean {
  const { context, model } = agent;
  const learn = (learnt: Parameters<typeof withLearnt>[2], finding: string): true => {
    context.record(
      agent.bound(withLearnt(context.task.binding.model, context.role, learnt)),
      context.finding(`${reason} ${finding}`),
    );
    return true;
  };
  if (model.plain) return false;
  const isClaudes = CLAUDE_PROVIDERS.includes(model.provider);
  if (isClaudes && model.thinks !== false && /adaptive|\beffort\b/i.test(reason)) {
    context.record(context.closingSession("model-changed"));
    return learn({ thinks: false, effort: null }, `${modelInWords(model)} goes on without thinking.`);
  }
  // Claude's own services take cache controls, and going without would multiply the bill.
  if (isClaudes && model.baseUrl === null) return false;
  return learn({ plain: true }, "Requests now go without thinking or caching.");
}

/** A new session helps only when this one holds more than its opening. */
export function compactOrPause(
  context: RuntimeContext,
  session: RuntimeSession,
  problem: string,
  cause: "context-full" | "rejected" = "context-full",
): void {
  if (session.turns === 0) return context.pauseFor(problem);
  context.record(context.closingSession(cause));
  if (session.turns > 1) return context.retries.forget("shortSessions");
  const remedy = cause === "rejected" ? problem : "Compaction frees too little. Raise context.maxTokens.";
  const reason = (times: number): string =>
    `${times} context windows in a row ended after one turn. ${remedy}`;
  mayRetry(context, "shortSessions", reason);
}
