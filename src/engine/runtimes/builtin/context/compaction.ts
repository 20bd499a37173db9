import type Anthropic from "@anthropic-ai/sdk";
import type { RuntimeSession } from "../../../../protocol/state.ts";
import type { Bill } from "../../../../protocol/values.ts";
import { blocksIn, type Message, tagged, textOf } from "../../../services/model/messages.ts";
import { tokensIn, tokensInText } from "../../../services/model/tokens.ts";
import { troubleOf } from "../../../services/model/trouble.ts";
import { readPrompt } from "../../../services/prompts.ts";
import { beforeOpenSearches, hasOpenSearch } from "../../../services/web/search.ts";
import { budgetProblem } from "../../../workspace/budgets.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";
import { promptEstimate } from "../cost.ts";
import { openLine } from "../line.ts";
import { agentOf } from "../loop.ts";
import { nextRequestTokens } from "./window.ts";

/** Thinking counts towards this. */
const OUTPUT_TOKENS = 8000;
const MAX_SUMMARY_TOKENS = 3000;
const MAX_TRIES = 3;

/** Room that turns leave free, so that asking for the summary never takes a request over the limit. */
export function summaryReserve({ folders }: TaskHandle): number {
  return tokensInText(readPrompt(folders, "summary")) + 50;
}

/** Asks the model, on the cached prefix, what the next window should know. The task goes on without it if need be. */
export async function summarise(
  job: TaskHandle,
  session: RuntimeSession,
  signal: AbortSignal,
): Promise<void> {
  const { journal, clock } = job;
  const { model } = job.task.binding;
  const finish = (error: string | null, usage: Bill | null = null): void =>
    journal.append({ type: "summary.finished", ...job.sessionIds, summary: null, error, usage });
  if (session.closingCause === "cache-cold")
    return finish("Reading the transcript again would have cost as much as keeping it.");
  if (session.closingCause === "rejected" || session.closingCause === "rewound" || session.turns === 0)
    return finish(null);

  const line = await openLine(job, 0, signal);
  signal.throwIfAborted();
  // After the wait, in which other agents may have used the budget up.
  const problem = budgetProblem(job);
  if (problem) return job.pauseFor(problem);
  const { name, effort } = model.roles.summary ?? { name: session.model, effort: null };
  const request = {
    ...agentOf(job).transcript.request(OUTPUT_TOKENS, summaryHistory(job, session)),
    model: name,
    ...(effort && { output_config: { effort } }),
  };
  journal.append({ type: "summary.requested", ...job.sessionIds });
  const sentAt = clock.now();
  const bill = (): Bill =>
    line.meter.bill(name, model.prices, () => promptEstimate(job, session, name, sentAt));
  let reply: Anthropic.Message;
  try {
    reply = await line.stream("summary", request);
  } catch (error) {
    const trouble = signal.aborted ? null : troubleOf(error, agentOf(job).setbacks.failedRequests++);
    const usage = line.meter.mayHaveCost(error) ? bill() : null;
    if (trouble && (trouble.action !== "retry" || agentOf(job).setbacks.failedRequests >= MAX_TRIES))
      return finish(trouble.reason, usage);
    journal.append({
      type: "model.failed",
      ...job.sessionIds,
      error: trouble?.reason ?? "Interrupted.",
      usage,
    });
    if (trouble?.action === "retry") await clock.sleep(trouble.waitMs, signal);
    return;
  }

  agentOf(job).setbacks.failedRequests = 0;
  const usage = bill();
  const summary = textOf(reply.content.filter((block) => block.type === "text")).trim();
  if (reply.stop_reason !== "end_turn" || summary === "")
    return finish(`The summary was empty or cut off (${reply.stop_reason}).`, usage);
  if (tokensInText(summary) > Math.min(MAX_SUMMARY_TOKENS, model.maxContextTokens / 8))
    return finish("The summary was too long.", usage);
  journal.append({
    type: "summary.finished",
    ...job.sessionIds,
    summary: journal.blobs.put(summary),
    error: null,
    usage,
  });
}

/** The whole transcript when it fits. Otherwise the last request that did; the new window quotes what came after. */
function summaryHistory(job: TaskHandle, session: RuntimeSession): Message[] {
  const { folders, journal, task } = job;
  const { transcript } = agentOf(job);
  const question = tagged("pitwall", readPrompt(folders, "summary").trim());
  const fits = nextRequestTokens(job, session) + tokensIn(question) <= task.binding.model.maxContextTokens;
  if (!fits || hasOpenSearch(transcript.messages)) {
    return [...beforeOpenSearches(transcript.answered), { role: "user", content: question }];
  }
  const results = session.unsent.flatMap((id) => blocksIn(journal.blobs, id));
  return [...transcript.messages, { role: "user", content: [...results, ...question] }];
}
