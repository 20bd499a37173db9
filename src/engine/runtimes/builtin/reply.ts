import type { EventOf, NewEvent } from "../../../protocol/events.ts";
import { shorten } from "../../../protocol/text.ts";
import type { Bill } from "../../../protocol/values.ts";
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

/** Adds a reply to the transcript, unless it is cut off, refused or malformed. */
export function recordReply(agent: AgentState, reply: Reply, usage: Bill, sentAt: number): void {
  const { context } = agent;
  const { content, stopReason: stop } = reply;
  const calls = content.filter((block) => block.type === "tool_use");
  const isEmpty = textOf(content) === "" && calls.length === 0 && !hasSearch(content);
  const leavesSearch = hasOpenSearch([{ role: "assistant", content }]);

  const tryAgain = (error: string, advice: string): void => {
    context.record(agent.modelFailed(error, usage));
    context.record(context.message(`${error} ${advice}`));
    const reason = (times: number): string => `The model gave ${times} unusable replies in a row. ${error}`;
    mayRetry(context, "unusableReplies", reason);
  };

  if (stop === "refusal") {
    const error = `The model declined to go on (${reply.refusal ?? "no reason given"}).`;
    context.record(agent.modelFailed(error, usage));
    context.pauseFor(`${error} Reword the request with \`pitwall say\`, or change model.name.`);
  } else if (stop === "max_tokens" && (calls.length > 0 || leavesSearch || isEmpty)) {
    // Input that was cut off can still look like a whole call.
    agent.needsLongReplies = true;
    tryAgain(
      "The last reply was cut off at the output limit, so none of it ran.",
      "Try again, in smaller pieces.",
    );
  } else if (
    stop === "invalid_tool_call" ||
    !areWellFormed(calls) ||
    (leavesSearch && stop !== "tool_use" && stop !== "pause_turn") ||
    // Some gateways end whole tool calls as they end a turn.
    (calls.length > 0 ? stop !== "tool_use" && stop !== "end_turn" : stop === "tool_use")
  ) {
    tryAgain("The last reply held a broken tool call, so none of it ran.", "Try again.");
  } else if (isEmpty) {
    tryAgain("The last reply was empty.", "Go on with the task, or say what you did if it is finished.");
  } else {
    accept(agent, reply, calls, usage, sentAt);
  }
}

function accept(
  agent: AgentState,
  { content, stopReason: stop }: Reply,
  calls: ToolCallBlock[],
  usage: Bill,
  sentAt: number,
): void {
  const { context, services } = agent;
  const { sessionIds } = context;
  const text = textOf(content);
  const isPaused = stop === "pause_turn";
  const isCutOff = !isPaused && calls.length === 0 && (stop === "max_tokens" || text === "");
  context.record(
    ...queriesIn(content).map((query): NewEvent => ({
      type: "web.searched",
      ...sessionIds,
      query: shorten(query, MAX_SUMMARY_LENGTH),
    })),
    {
      type: "model.replied",
      ...sessionIds,
      body: services.journal.blobs.put(content),
      text: shorten(text, MAX_TEXT_LENGTH),
      calls: calls.map(({ id, name, input }) => ({
        id,
        name,
        summary: shorten(agent.prepareCall(name, input).summary, MAX_SUMMARY_LENGTH),
      })),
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
