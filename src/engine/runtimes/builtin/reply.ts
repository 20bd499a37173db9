import type { EventOf, NewEvent } from "../../../protocol/events.ts";
import { wholeText } from "../../../protocol/report.ts";
import { shorten } from "../../../protocol/text.ts";
import type { Bill } from "../../../protocol/values.ts";
import { withoutRewound } from "../../services/journal/journal.ts";
import {
  type Block,
  hasOpenSearch,
  hasSearch,
  queriesIn,
  textOf,
  tokensIn,
  type ToolCallBlock,
} from "../../services/model/messages.ts";
import type { Reply } from "../../services/model/provider.ts";
import { mayRetry } from "../../workspace/retries.ts";
import type { AgentState } from "./state.ts";
import { cachingOf, nextRequestTokens } from "./window.ts";

const MAX_TEXT_LENGTH = 20_000;
const MAX_SUMMARY_LENGTH = 500;
/** More than lie between a reply that was cut off and the next, with retries and a compaction. */
const EVENTS_READ = 100;

/** Why a reply cannot join a transcript, and what its model is then told. */
const FLAWS = {
  cut: [
    "The last reply was cut off at the output limit, so none of it ran.",
    "Try again, in smaller pieces.",
  ],
  broken: ["The last reply held a broken tool call, so none of it ran.", "Try again."],
  empty: ["The last reply was empty.", "Go on with the task, or say what you did if it is finished."],
} as const;

type Flaw = (typeof FLAWS)[keyof typeof FLAWS];

/** Adds a reply to the transcript, unless it is cut off, refused or malformed. */
export function recordReply(agent: AgentState, reply: Reply, usage: Bill, sentAt: number): void {
  const { context } = agent;
  if (reply.stopReason === "refusal") {
    const error = refusalOf(reply);
    context.record(agent.modelFailed(error, usage));
    return context.pauseFor(`${error} Reword the request with \`pitwall say\`, or change model.name.`);
  }
  const flaw = flawOf(reply);
  if (!flaw) return accept(agent, reply, usage, sentAt);

  const [error, advice] = flaw;
  if (flaw === FLAWS.cut) agent.needsLongReplies = true;
  context.record(agent.modelFailed(error, usage));
  context.record(context.message(`${error} ${advice}`));
  const reason = (times: number): string => `The model gave ${times} unusable replies in a row. ${error}`;
  mayRetry(context, "unusableReplies", reason);
}

export function refusalOf({ refusal }: Reply): string {
  return `The model declined to go on (${refusal ?? "no reason given"}).`;
}

export function flawOf({ content, stopReason: stop }: Reply): Flaw | null {
  const calls = callsIn(content);
  const isEmpty = textOf(content) === "" && calls.length === 0 && !hasSearch(content);
  const leavesSearch = hasOpenSearch([{ role: "assistant", content }]);
  // Input that was cut off can still look like a whole call.
  if (stop === "max_tokens" && (calls.length > 0 || leavesSearch || isEmpty)) return FLAWS.cut;
  const isBroken =
    stop === "invalid_tool_call" ||
    !areWellFormed(calls) ||
    (leavesSearch && stop !== "tool_use" && stop !== "pause_turn") ||
    // Some gateways end whole tool calls as they end a turn.
    (calls.length > 0 ? stop !== "tool_use" && stop !== "end_turn" : stop === "tool_use");
  if (isBroken) return FLAWS.broken;
  return isEmpty ? FLAWS.empty : null;
}

export function callsIn(content: Block[]): ToolCallBlock[] {
  return content.filter((block) => block.type === "tool_use");
}

export function summaryOf(agent: AgentState, { name, input }: ToolCallBlock): string {
  return shorten(agent.prepareCall(name, input).summary, MAX_SUMMARY_LENGTH);
}

/** An event for each web search in a reply. */
export function searchesIn({ context }: AgentState, content: Block[]): NewEvent[] {
  return queriesIn(content).map((query) => ({
    type: "web.searched",
    ...context.sessionIds,
    query: shorten(query, MAX_SUMMARY_LENGTH),
  }));
}

function accept(agent: AgentState, { content, stopReason: stop }: Reply, usage: Bill, sentAt: number): void {
  const { context, services } = agent;
  const { sessionIds } = context;
  const [text, calls] = [textOf(content), callsIn(content)];
  const isPaused = stop === "pause_turn";
  const isCutOff = !isPaused && calls.length === 0 && (stop === "max_tokens" || text === "");
  context.record(
    ...searchesIn(agent, content),
    {
      type: "model.replied",
      ...sessionIds,
      body: services.journal.blobs.put(content),
      text: shorten(text, MAX_TEXT_LENGTH),
      start: calls.length === 0 ? unfinishedText(agent) : undefined,
      calls: calls.map((call) => ({ id: call.id, name: call.name, summary: summaryOf(agent, call) })),
      sentAt,
      sentDigest: agent.transcript.digestOfNew(),
      final: calls.length === 0 && !isCutOff && !isPaused,
      usage,
      window: hasSearch(content) ? windowAfterSearch(agent, content) : automaticWindow(agent, usage),
    },
    ...(isCutOff ? [context.message("Your reply was cut off. Go on from where it stopped.")] : []),
  );
  const cut = (times: number): string =>
    `${times} replies in a row ${stop === "max_tokens" ? "were cut off at the output limit (max_tokens)" : "stopped short"}. Ask for less at a time with \`pitwall say\`.`;
  const paused = (times: number): string =>
    `The model service paused one turn ${times} times (pause_turn), and did not finish it.`;
  if (isCutOff) mayRetry(context, "cutTexts", cut);
  else if (isPaused) mayRetry(context, "pausedTurns", paused);
  else context.retries.gotWholeReply();
}

/** Of the last reply, if it neither made a call nor came to its end, and the person has not spoken since. */
function unfinishedText({ context, services }: AgentState): string | undefined {
  const last = withoutRewound(services.journal.eventsOf(context.task.id, { limit: EVENTS_READ })).findLast(
    ({ type, seq }) =>
      type === "model.replied" || (type === "task.instructed" && !context.task.takenBack?.includes(seq)),
  );
  return last?.type === "model.replied" && !last.final && last.calls.length === 0
    ? wholeText(last)
    : undefined;
}

/** The service reads the prompt again after each search, and its counts add all those passes up. */
function windowAfterSearch(agent: AgentState, content: Block[]): EventOf<"model.replied">["window"] {
  const { session } = agent.context;
  if (!session) return undefined;
  const contextTokens = nextRequestTokens(agent, session) + tokensIn(content);
  return { cachedTokens: session.cachedTokens, contextTokens };
}

/** A service that caches by itself counts no writes, and has the whole prompt cached from here on. */
function automaticWindow(
  agent: AgentState,
  { input, cacheRead, cacheWrite, output }: Bill,
): EventOf<"model.replied">["window"] {
  if (cachingOf(agent) !== "automatic") return undefined;
  const prompt = input + cacheRead + cacheWrite;
  // Many servers of this kind never say what they have cached.
  const isSilent =
    agent.model.provider === "openai-compatible" && cacheRead === 0 && !agent.context.session?.cachedTokens;
  return { cachedTokens: isSilent ? 0 : prompt, contextTokens: prompt + output };
}

/** A repeated id, or input that is no object, would make the service refuse every later request. */
function areWellFormed(calls: ToolCallBlock[]): boolean {
  const ids = new Set(calls.map(({ id }) => id));
  const isObject = ({ input }: ToolCallBlock): boolean =>
    typeof input === "object" && input !== null && !Array.isArray(input);
  return ids.size === calls.length && calls.every(isObject);
}
