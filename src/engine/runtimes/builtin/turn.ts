import type { RuntimeSession } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import { backoffMs, type ModelClient } from "../../services/model/models.ts";
import type { Release } from "../../services/model/prefix-gate.ts";
import type { ModelError } from "../../services/model/provider.ts";
import { mayRetry } from "../../workspace/retries.ts";
import type { RuntimeContext } from "../runtime.ts";
import { cacheMissOf, keepWarm } from "./cache.ts";
import { summaryReserve } from "./compaction.ts";
import { recordReply } from "./reply.ts";
import type { AgentState } from "./state.ts";
import { estimatePrompt, isCacheCold, nextRequestTokens, pendingBlocks } from "./window.ts";

/** When its cache has expired, a transcript up to this size, or twice its opening, is still sent again. */
const SHORT_TRANSCRIPT_TOKENS = 20_000;
/** A compaction that leaves the window fuller than this would only be followed by another. */
const MAX_OPENING_SHARE = 0.85;

const SHELL_LOST =
  "Your sandbox was restarted. Files in the repository are as you left them (those from .worktreeinclude are fresh copies), but the shell is new: its folder, variables, background jobs and servers are gone, and so is /tmp.";

/** Sends the model what is new, and records its reply or why there is none. */
export async function takeTurn(
  agent: AgentState,
  session: RuntimeSession,
  signal: AbortSignal,
): Promise<void> {
  const { context, services } = agent;
  const { shellLost } = context.workspace;
  if (shellLost) context.record(context.message(SHELL_LOST));
  context.workspace.shellLost = false;
  if (!isWithinRetries(context, session, shellLost) || !maySend(agent, session)) return;

  const { baseUrl, keyFingerprint } = context.task.binding.model;
  const { caches, cacheTtlMs } = agent.capabilities;
  const shared = `${baseUrl} ${keyFingerprint} ${session.agentVersion}`;
  const prefixes = session.turns === 0 && caches ? [shared, `${shared} ${session.projectPart}`] : [];
  const release = await services.models.prefixes.enter(prefixes, cacheTtlMs, signal);
  try {
    const client = await agent.readyClient(nextRequestTokens(agent, session) - session.cachedTokens, signal);
    signal.throwIfAborted();
    // During the wait, a message may have arrived or a budget been used up.
    const current = context.session;
    if (current?.phase === "working" && maySend(agent, current))
      await send(agent, current, client, release, signal);
  } finally {
    release(false);
  }
}

/** Counts turns that follow a lost sandbox or work that was handed back. When it returns false, the task has been paused. */
function isWithinRetries(context: RuntimeContext, session: RuntimeSession, shellLost: boolean): boolean {
  const { retries, task } = context;
  const lost = (times: number): string =>
    `The sandbox was lost in ${times} turns in a row. See \`pitwall log ${task.alias}\` for the commands that it ran.`;
  if (shellLost && !mayRetry(context, "lostShells", lost)) return false;
  if (!shellLost && session.unsent.length > 0 && session.turns > 0) retries.forget("lostShells");

  retries.workIsOn(task.base.commit);
  if (task.messages.some(({ kind }) => kind === "instruction")) retries.forget("handedBack");
  const handedBack = (times: number): string =>
    `The agent said ${times} times that it had finished, and each time its work went back to it. See \`pitwall log ${task.alias}\` for why.`;
  // Failed checks have a limit of their own, which the person may have raised.
  return !session.final || mayRetry(context, "handedBack", handedBack, context.execution.checkFailures);
}

/** When it returns false, the task has been paused or its session has begun to close. */
function maySend(agent: AgentState, session: RuntimeSession): boolean {
  const { context, services } = agent;
  const { maxContextTokens } = context.task.binding.model;
  const tokens = nextRequestTokens(agent, session);
  const problem = context.budgetProblem();
  const room =
    session.turns === 0 && session.cause === "context-full"
      ? maxContextTokens * MAX_OPENING_SHARE
      : maxContextTokens - summaryReserve(services.folders);
  const isLong = session.contextTokens > Math.max(SHORT_TRANSCRIPT_TOKENS, 2 * session.openingTokens);
  if (problem) {
    context.pauseFor(problem);
  } else if (isLong && isCacheCold(agent, session, services.clock.now())) {
    context.record(context.closingSession("cache-cold"));
  } else if (tokens > room) {
    compactOrPause(
      context,
      session,
      `Goal, instructions and notes alone take about ${tokens} of the window's ${maxContextTokens} tokens, so compaction cannot make room. Raise context.maxTokens.`,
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
  const maxTokens = agent.capabilities.outputTokens[agent.needsLongReplies ? "most" : "usual"];
  agent.warming.abort();
  context.hold(null);
  const sentAt = services.clock.now();
  context.record({ type: "model.requested", ...sessionIds, blocks: pendingBlocks(agent, session) });
  // This runs while the model thinks. The next call waits for it, and a failure shows when the work is committed.
  if (workspace.touched) workspace.checkpoint().catch(() => undefined);
  workspace.touched = false;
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
    return handleError(agent, session, outcome.error, outcome.bill, signal);
  }

  agent.failedRequests = 0;
  const miss = cacheMissOf(agent, session, outcome.bill, sentAt);
  if (miss) context.record({ type: "cache.missed", ...sessionIds, miss });
  if (outcome.reply.stopReason === "context_exceeded") {
    context.record(agent.modelFailed("The reply ran past the context window.", outcome.bill));
    compactOrPause(context, session, "The task does not fit in the model's context window.");
  } else {
    recordReply(agent, outcome.reply, outcome.bill, sentAt);
  }
  agent.warming = new AbortController();
  // Warming only saves money, so the task goes on if it fails.
  keepWarm(agent, agent.warming.signal).catch(() => undefined);
}

async function handleError(
  agent: AgentState,
  session: RuntimeSession,
  { action, reason }: ModelError,
  usage: Bill | null,
  signal: AbortSignal,
): Promise<void> {
  const { context, services } = agent;
  const { id: task, binding } = context.task;
  const maySimplify = binding.model.baseUrl !== null && !binding.model.plain && session.turns === 0;
  const { aborted } = signal;
  context.record(agent.modelFailed(aborted ? "Interrupted." : reason, usage));
  if (aborted) return;
  const failures = agent.failedRequests;
  agent.failedRequests = action === "retry" ? failures + 1 : 0;

  if (action === "retry") {
    const broken = (times: number): string =>
      `${times} replies in a row broke off, and each may have been billed. ${reason}`;
    if (usage && !mayRetry(context, "brokenStreams", broken)) return;
    context.hold(`${reason} Trying again.`);
    if (context.task.state === "running") await services.clock.sleep(backoffMs(failures), signal);
  } else if (action === "overflow") {
    compactOrPause(context, session, reason);
  } else if (action === "restart") {
    compactOrPause(context, session, reason, "rejected");
  } else if (action === "simplify" && maySimplify) {
    context.record(
      { type: "task.bound", task, binding: { ...binding, model: { ...binding.model, plain: true } } },
      context.finding(`${reason} Requests now go without thinking or caching.`),
    );
  } else {
    context.pauseFor(reason);
  }
}

/** A new session helps only when this one holds more than its opening. */
function compactOrPause(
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
