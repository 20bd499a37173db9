import type Anthropic from "@anthropic-ai/sdk";
import type { RuntimeSession } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import type { Release } from "../../services/model/prefix-gate.ts";
import { troubleOf } from "../../services/model/trouble.ts";
import { budgetProblem } from "../../workspace/budgets.ts";
import { mayRetry } from "../../workspace/retries.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import { isCacheCold, missOf } from "./cache.ts";
import { summaryReserve } from "./context/compaction.ts";
import { nextRequestTokens, pendingBlocks } from "./context/window.ts";
import { promptEstimate } from "./cost.ts";
import { keepWarm } from "./keep-warm.ts";
import { type Line, openLine } from "./line.ts";
import { agentOf } from "./loop.ts";
import { recordReply } from "./reply.ts";

const OUTPUT_TOKENS = { plain: 8192, usual: 32_000, most: 128_000 };
/** A transcript up to this size is worth its rewrite into the cache, and so is one near the size of a snapshot. */
const SHORT_TRANSCRIPT_TOKENS = 20_000;
/** A compaction that leaves the window fuller than this would only be followed by another. */
const FULLEST_OPENING = 0.85;

const SHELL_LOST =
  "Your sandbox was restarted. Files in the repository are as you left them (those from .worktreeinclude are fresh copies), but the shell is new: its folder, variables, background jobs and servers are gone, and so is /tmp.";

/** Tells the model what is new and records its reply, or what stood in the way. */
export async function takeTurn(job: TaskHandle, session: RuntimeSession, signal: AbortSignal): Promise<void> {
  const { shellLost } = job.workspace;
  if (shellLost) job.tell(SHELL_LOST);
  job.workspace.shellLost = false;
  if (isGoingInCircles(job, session, shellLost) || !mayAsk(job, session)) return;

  const { baseUrl, keyFingerprint, plain } = job.task.binding.model;
  const shared = `${baseUrl} ${keyFingerprint} ${session.agentVersion}`;
  const prefixes = session.turns === 0 && !plain ? [shared, `${shared} ${session.projectPart}`] : [];
  const release = await agentOf(job).services.prefixes.enter(prefixes, signal);
  try {
    const line = await openLine(job, nextRequestTokens(job, session) - session.cachedTokens, signal);
    signal.throwIfAborted();
    // The wait may have brought news, or used up a budget.
    const current = job.session;
    if (current?.phase === "working" && mayAsk(job, current)) await ask(job, current, line, release, signal);
  } finally {
    release(false);
  }
}

/** Counts the turns that only repeat the last one's trouble. When the answer is yes, the task has been paused. */
function isGoingInCircles(job: TaskHandle, session: RuntimeSession, shellLost: boolean): boolean {
  const { retries, task } = job;
  const lost = (times: number): string =>
    `The sandbox was lost in ${times} turns in a row. See \`pitwall log ${task.alias}\` for the commands that it ran.`;
  if (shellLost && !mayRetry(job, "lostShells", lost)) return true;
  if (!shellLost && session.unsent.length > 0 && session.turns > 0) retries.forget("lostShells");

  retries.workIsOn(task.base.commit);
  if (task.messages.some(({ kind }) => kind === "instruction")) retries.forget("handedBack");
  const handedBack = (times: number): string =>
    `The agent said ${times} times that it had finished, and each time its work went back to it. See \`pitwall log ${task.alias}\` for why.`;
  // Failed checks have a limit of their own, which the person may have raised.
  return session.final && !mayRetry(job, "handedBack", handedBack, job.execution.checkFailures);
}

/** When the answer is no, the task has been paused or its window has begun to close. */
function mayAsk(job: TaskHandle, session: RuntimeSession): boolean {
  const { journal, clock } = job;
  const { maxContextTokens } = job.task.binding.model;
  const tokens = nextRequestTokens(job, session);
  const problem = budgetProblem(job);
  const room =
    session.turns === 0 && session.cause === "context-full"
      ? maxContextTokens * FULLEST_OPENING
      : maxContextTokens - summaryReserve(job);
  if (problem) {
    job.pauseFor(problem);
  } else if (
    isCacheCold(session, clock.now()) &&
    session.contextTokens > Math.max(SHORT_TRANSCRIPT_TOKENS, 2 * session.openingTokens)
  ) {
    journal.append(job.closingSession("cache-cold"));
  } else if (tokens > room) {
    makeRoom(
      job,
      session,
      `Goal, instructions and notes alone take about ${tokens} of the window's ${maxContextTokens} tokens, so compaction cannot make room. Raise context.maxTokens.`,
    );
  } else {
    return true;
  }
  return false;
}

async function ask(
  job: TaskHandle,
  session: RuntimeSession,
  line: Line,
  release: Release,
  signal: AbortSignal,
): Promise<void> {
  const { journal, clock } = job;
  const { plain, prices } = job.task.binding.model;
  const maxTokens = OUTPUT_TOKENS[plain ? "plain" : agentOf(job).setbacks.cutReplies > 0 ? "most" : "usual"];
  agentOf(job).warming.abort();
  job.hold(null);
  const sentAt = clock.now();
  journal.append({ type: "model.requested", ...job.sessionIds, blocks: pendingBlocks(job, session) });
  // While the model thinks. The next call waits for it, and a failure shows when the work is committed.
  if (job.workspace.touched) job.workspace.checkpoint().catch(() => undefined);
  job.workspace.touched = false;
  // The session as it is now has the new blocks in its transcript, and no longer among the unsent ones.
  const sent = job.session ?? session;
  const bill = (): Bill =>
    line.meter.bill(session.model, prices, () => promptEstimate(job, sent, session.model, sentAt));
  let reply: Anthropic.Message;
  try {
    reply = await line.stream("turn", agentOf(job).transcript.request(maxTokens), () => release(true));
  } catch (error) {
    release(false);
    return handleTrouble(job, session, error, line.meter.mayHaveCost(error) ? bill() : null, signal);
  }

  agentOf(job).setbacks.failedRequests = 0;
  const usage = bill();
  const miss = missOf(session, usage, sentAt, agentOf(job).transcript);
  if (miss) journal.append({ type: "cache.missed", ...job.sessionIds, miss });
  if (recordReply(job, reply, usage, sentAt) === "overflow")
    makeRoom(job, session, "The task does not fit in the model's context window.");
  agentOf(job).warming = new AbortController();
  // Warming only saves money, so its failure is none of the task's.
  keepWarm(job, agentOf(job).warming.signal).catch(() => undefined);
}

async function handleTrouble(
  job: TaskHandle,
  session: RuntimeSession,
  error: unknown,
  usage: Bill | null,
  signal: AbortSignal,
): Promise<void> {
  const { journal, clock } = job;
  const { id: task, binding } = job.task;
  const trouble = signal.aborted ? null : troubleOf(error, agentOf(job).setbacks.failedRequests++);
  journal.append({
    type: "model.failed",
    ...job.sessionIds,
    error: trouble?.reason ?? "Interrupted.",
    usage,
  });
  if (!trouble) return;
  if (trouble.action !== "retry") agentOf(job).setbacks.failedRequests = 0;

  if (trouble.action === "retry") {
    const broken = (times: number): string =>
      `${times} replies in a row broke off, and each may have been billed. ${trouble.reason}`;
    if (usage && !mayRetry(job, "brokenStreams", broken)) return;
    job.hold(`${trouble.reason} Trying again.`);
    if (job.task.state === "running") await clock.sleep(trouble.waitMs, signal);
  } else if (trouble.action === "overflow") {
    makeRoom(job, session, trouble.reason);
  } else if (trouble.action === "restart" && session.turns > 0) {
    makeRoom(job, session, trouble.reason, "rejected");
  } else if (
    trouble.action === "simplify" &&
    binding.model.baseUrl !== null &&
    !binding.model.plain &&
    session.turns === 0
  ) {
    journal.append(
      {
        type: "task.bound",
        task,
        binding: { ...binding, model: { ...binding.model, plain: true } },
      },
      job.finding(`${trouble.reason} Requests now go without thinking or caching.`),
    );
  } else {
    job.pauseFor(trouble.reason);
  }
}

/** A new context window helps only when this one holds more than its opening. */
function makeRoom(
  job: TaskHandle,
  session: RuntimeSession,
  otherwise: string,
  cause: "context-full" | "rejected" = "context-full",
): void {
  if (session.turns === 0) return job.pauseFor(otherwise);
  job.journal.append(job.closingSession(cause));
  if (session.turns > 1) return job.retries.forget("briefWindows");
  const remedy = cause === "rejected" ? otherwise : "Compaction frees too little. Raise context.maxTokens.";
  mayRetry(
    job,
    "briefWindows",
    (times) => `${times} context windows in a row ended after one turn. ${remedy}`,
  );
}
