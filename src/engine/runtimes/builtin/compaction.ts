import type { RuntimeSession } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import type { Folders } from "../../base/folders.ts";
import {
  beforeOpenSearches,
  blocksIn,
  hasOpenSearch,
  type Message,
  tagged,
  textOf,
  tokensIn,
  tokensInText,
} from "../../services/model/messages.ts";
import { backoffMs } from "../../services/model/models.ts";
import { readPrompt } from "../../services/prompts.ts";
import type { AgentState } from "./state.ts";
import { estimatePrompt, nextRequestTokens } from "./window.ts";

/** Thinking counts towards this. */
const OUTPUT_TOKENS = 8000;
const MAX_SUMMARY_TOKENS = 3000;
const MAX_TRIES = 3;

/** Room that turns leave free, so that asking for the summary never takes a request over the limit. */
export function summaryReserve(folders: Folders): number {
  return tokensInText(readPrompt(folders, "summary")) + 50;
}

/** Asks the model, on the cached prefix, what the next window should know. The task goes on without it if need be. */
export async function summarise(
  agent: AgentState,
  session: RuntimeSession,
  signal: AbortSignal,
): Promise<void> {
  const { context } = agent;
  const { journal, clock } = agent.services;
  const { model } = context.task.binding;
  const finish = (error: string | null, usage: Bill | null = null, summary: string | null = null): void =>
    context.record({ type: "summary.finished", ...context.sessionIds, summary, error, usage });
  if (session.closingCause === "cache-cold")
    return finish("Reading the transcript again would have cost as much as keeping it.");
  if (session.closingCause === "rejected" || session.closingCause === "rewound" || session.turns === 0)
    return finish(null);

  const client = await agent.readyClient(0, signal);
  signal.throwIfAborted();
  // After the wait, in which other agents may have used the budget up.
  const problem = context.budgetProblem();
  if (problem) return context.pauseFor(problem);
  const { name, effort } = model.roles.summary ?? { name: session.model, effort: null };
  const request = agent.transcript.request(OUTPUT_TOKENS, summaryHistory(agent, session));
  context.record({ type: "summary.requested", ...context.sessionIds });
  const sentAt = clock.now();
  const outcome = await agent.stream(
    client,
    { ...request, answeredBy: { model: name, effort } },
    { purpose: "summary", signal, estimate: () => estimatePrompt(agent, session, name, sentAt) },
  );
  const usage = outcome.bill;
  if ("error" in outcome) {
    const { action, reason } = outcome.error;
    if (signal.aborted) return context.record(agent.modelFailed("Interrupted.", usage));
    const failures = agent.failedRequests++;
    if (action !== "retry" || agent.failedRequests >= MAX_TRIES) return finish(reason, usage);
    context.record(agent.modelFailed(reason, usage));
    return clock.sleep(backoffMs(failures), signal);
  }

  agent.failedRequests = 0;
  const { content, stopReason } = outcome.reply;
  const summary = textOf(content.filter((block) => block.type === "text")).trim();
  if (stopReason !== "end_turn" || summary === "")
    return finish(`The summary was empty or cut off (${stopReason}).`, usage);
  if (tokensInText(summary) > Math.min(MAX_SUMMARY_TOKENS, model.maxContextTokens / 8))
    return finish("The summary was too long.", usage);
  finish(null, usage, journal.blobs.put(summary));
}

/** The whole transcript when it fits. Otherwise the last request that did; the new window quotes what came after. */
function summaryHistory(agent: AgentState, session: RuntimeSession): Message[] {
  const { transcript, context } = agent;
  const { folders, journal } = agent.services;
  const question = tagged("pitwall", readPrompt(folders, "summary").trim());
  const fits =
    nextRequestTokens(agent, session) + tokensIn(question) <= context.task.binding.model.maxContextTokens;
  if (!fits || hasOpenSearch(transcript.messages)) {
    return [...beforeOpenSearches(transcript.answered), { role: "user", content: question }];
  }
  const results = session.unsent.flatMap((id) => blocksIn(journal.blobs, id));
  return [...transcript.messages, { role: "user", content: [...results, ...question] }];
}
