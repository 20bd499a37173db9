import { type BoundModel, isSameService, modelOf, promptLimit } from "../../../protocol/models.ts";
import { CLAUDE_PROVIDERS } from "../../../protocol/providers.ts";
import type { RuntimeSession } from "../../../protocol/state.ts";
import type { Bill } from "../../../protocol/values.ts";
import { cutToFit } from "../../base/fit.ts";
import type { Folders } from "../../base/folders.ts";
import {
  beforeOpenSearches,
  type Block,
  blocksIn,
  BYTES_PER_TOKEN,
  hasOpenSearch,
  type Message,
  tagged,
  textOf,
  tokensIn,
  tokensInText,
  withoutTags,
} from "../../services/model/messages.ts";
import { backoffMs, capabilitiesOf } from "../../services/model/models.ts";
import type { ModelRequest } from "../../services/model/provider.ts";
import { readPrompt } from "../../services/prompts.ts";
import { hasTooManyImages } from "./images.ts";
import type { AgentState } from "./state.ts";
import { estimatePrompt, fittingOutput, nextRequestTokens } from "./window.ts";

/** Thinking counts towards this. */
const OUTPUT_TOKENS = 8000;
const MAX_SUMMARY_TOKENS = 3000;
const MAX_TRIES = 3;

const READER =
  "You are the coding agent whose context window is quoted below. Do what its last message asks.";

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
  const finish = (error: string | null, usage: Bill | null = null, summary: string | null = null): void =>
    context.record({ type: "summary.finished", ...context.sessionIds, summary, error, usage });
  if (session.closingCause === "cache-cold")
    return finish("Reading the transcript again would have cost as much as keeping it.");
  if (session.closingCause === "rejected" || session.closingCause === "rewound" || session.turns === 0)
    return finish(null);
  const model = summariserOf(agent, session);
  if (!model) return finish(null);

  const client = await agent.readyClient(model, 0, signal);
  signal.throwIfAborted();
  // After the wait, in which other agents may have used the budget up.
  const problem = context.budgetProblem();
  if (problem) return context.pauseFor(problem);
  const request = canReadTranscript(agent, session, model)
    ? onTranscript(agent, session, model)
    : onQuotation(agent, session, model);
  context.record({ type: "summary.requested", ...context.sessionIds });
  const sentAt = clock.now();
  const { messages } = request;
  const outcome = await agent.stream(client, request, {
    purpose: "summary",
    signal,
    estimate: () =>
      typeof messages === "string"
        ? { input: tokensInText(messages) }
        : estimatePrompt(agent, session, model.name, sentAt),
  });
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
  if (tokensInText(summary) > Math.min(MAX_SUMMARY_TOKENS, agent.promptLimit / 8))
    return finish("The summary was too long.", usage);
  finish(null, usage, journal.blobs.put(summary));
}

/** Null when the task has left the session's service, which may be down, and has no other model for summaries. */
function summariserOf(agent: AgentState, session: RuntimeSession): BoundModel | null {
  const models = agent.context.task.binding.model;
  if (models.roles.summary) return modelOf(models, "summary");
  if (!agent.isSessionsProvider(agent.model)) return null;
  // Another address of the same provider has no cache of the session, and may not have its model.
  const isMoved = (): boolean => !isSameService(agent.modelOfLastReply() ?? agent.model, agent.model);
  const isRebound = session.closingCause === "model-changed" || session.closingCause === "handed-over";
  if (isRebound && (models.outage || isMoved())) return null;
  const contextTokens = agent.model.name === session.model ? agent.model.contextTokens : undefined;
  return { ...agent.model, name: session.model, effort: null, contextTokens };
}

/** Reasoning is private to a provider, and outside Claude to a model. */
function canReadTranscript(agent: AgentState, session: RuntimeSession, model: BoundModel): boolean {
  if (!agent.isSessionsProvider(model) || !isSameService(model, agent.model)) return false;
  if (model.name === session.model) return true;
  const { thinking } = agent.transcript.version;
  const thinksAlike = thinking === null || thinking.type === capabilitiesOf(model).thinking?.type;
  const fits = session.contextTokens <= promptLimit(agent.context.task.binding.model, "summary");
  return CLAUDE_PROVIDERS.includes(model.provider) && thinksAlike && fits;
}

function onTranscript(agent: AgentState, session: RuntimeSession, model: BoundModel): ModelRequest {
  const prompt = Math.min(
    agent.promptLimit,
    nextRequestTokens(agent, session) + summaryReserve(agent.services.folders),
  );
  const request = agent.transcript.request(
    fittingOutput(model, OUTPUT_TOKENS, prompt),
    summaryHistory(agent, session),
  );
  return { ...request, answeredBy: { model: model.name, effort: model.effort } };
}

/** The conversation as text, without reasoning, signatures or images, and cut to the model's window. */
function onQuotation(agent: AgentState, session: RuntimeSession, model: BoundModel): ModelRequest {
  const { folders, journal } = agent.services;
  const results = session.unsent.flatMap((id) => blocksIn(journal.blobs, id));
  const said = [...agent.transcript.messages, { role: "user", content: results }]
    .flatMap(({ role, content }) => content.map((block) => quote(block, role)))
    .filter(Boolean)
    .join("\n\n");
  const question = textOf(tagged("pitwall", readPrompt(folders, "summary").trim()));
  const room =
    promptLimit(agent.context.task.binding.model, "summary") - tokensInText(READER + question) - 50;
  const messages = `${cutToFit(said, room * BYTES_PER_TOKEN, "they do not fit")}\n\n${question}`;
  return {
    prompt: { model: model.name, effort: null, system: READER, thinking: null },
    messages,
    maxTokens: fittingOutput(model, OUTPUT_TOKENS, tokensInText(READER + messages)),
  };
}

function quote(block: Block, role: string): string {
  if (block.type === "tool_use")
    return `You called ${block.name}: ${withoutTags(JSON.stringify(block.input))}`;
  const text = textOf([block]);
  if (block.type === "tool_result") return `Result: ${withoutTags(text)}`;
  return text && role === "assistant" ? `You said: ${withoutTags(text)}` : text;
}

/** The whole transcript when it fits. Otherwise the last request that did; the new window quotes what came after. */
function summaryHistory(agent: AgentState, session: RuntimeSession): Message[] {
  const { transcript } = agent;
  const { folders, journal } = agent.services;
  const question = tagged("pitwall", readPrompt(folders, "summary").trim());
  const fits = nextRequestTokens(agent, session) + tokensIn(question) <= agent.promptLimit;
  if (!fits || hasTooManyImages(agent, session) || hasOpenSearch(transcript.messages)) {
    return [...beforeOpenSearches(transcript.answered), { role: "user", content: question }];
  }
  const results = session.unsent.flatMap((id) => blocksIn(journal.blobs, id));
  return [...transcript.messages, { role: "user", content: [...results, ...question] }];
}
