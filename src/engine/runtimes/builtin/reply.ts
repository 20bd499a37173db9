import type Anthropic from "@anthropic-ai/sdk";
import type { EventOf } from "../../../protocol/events.ts";
import { shorten } from "../../../protocol/text.ts";
import type { Bill } from "../../../protocol/values.ts";
import { type Block, textOf } from "../../services/model/messages.ts";
import { tokensIn } from "../../services/model/tokens.ts";
import { hasOpenSearch, hasSearch, queriesIn } from "../../services/web/search.ts";
import { mayRetry } from "../../workspace/retries.ts";
import type { TaskHandle } from "../../workspace/task-handle.ts";
import { nextRequestTokens } from "./context/window.ts";
import { agentOf } from "./loop.ts";
import { prepareCall } from "./tools/toolbox.ts";

const MAX_RESULT_LENGTH = 20_000;
const MAX_SUMMARY_LENGTH = 500;

/** Adds a reply to the transcript, unless its stop reason says that it cannot be trusted. */
export function recordReply(
  job: TaskHandle,
  reply: Anthropic.Message,
  usage: Bill,
  sentAt: number,
): "overflow" | undefined {
  const { journal } = job;
  const content = sendable(reply.content);
  const calls = reply.content.filter((block) => block.type === "tool_use");
  const text = textOf(content);
  const stop = reply.stop_reason;
  const leavesSearch = hasOpenSearch([{ role: "assistant", content }]);
  const searched = hasSearch(content);

  const discard = (error: string): void =>
    journal.append({ type: "model.failed", ...job.sessionIds, error, usage });
  const tryAgain = (error: string, advice: string): void => {
    discard(error);
    job.tell(`${error} ${advice}`);
    mayRetry(
      job,
      "unusableReplies",
      (times) => `The model gave ${times} unusable replies in a row. ${error}`,
    );
  };

  if (stop === "model_context_window_exceeded") {
    discard("The reply ran past the context window.");
    return "overflow";
  }
  if (stop === "refusal") {
    const { category, explanation } = reply.stop_details ?? {};
    const error = `The model declined to go on (${explanation ?? category ?? "no reason given"}).`;
    discard(error);
    job.pauseFor(`${error} Reword the request with \`pitwall say\`, or change model.name.`);
  } else if (stop === "max_tokens" && (calls.length > 0 || leavesSearch || (text === "" && !searched))) {
    // Input that was cut off can still look like a whole call.
    agentOf(job).setbacks.cutReplies++;
    tryAgain(
      "The last reply was cut off at the output limit, so none of it ran.",
      "Try again, in smaller pieces.",
    );
  } else if (
    stop === "schema_enforcement_failed" ||
    !isSound(calls) ||
    (leavesSearch && stop !== "tool_use" && stop !== "pause_turn") ||
    calls.length > 0 !== (stop === "tool_use")
  ) {
    tryAgain("The last reply held a broken tool call, so none of it ran.", "Try again.");
  } else if (text === "" && calls.length === 0 && !searched) {
    tryAgain("The last reply was empty.", "Go on with the task, or say what you did if it is finished.");
  } else {
    // A paused turn is sent back as it is, and the service carries on.
    const isPaused = stop === "pause_turn";
    const unfinished = !isPaused && calls.length === 0 && (stop === "max_tokens" || text === "");
    journal.append(
      ...queriesIn(content).map(
        (query) =>
          ({ type: "web.searched", ...job.sessionIds, query: shorten(query, MAX_SUMMARY_LENGTH) }) as const,
      ),
      {
        type: "model.replied",
        ...job.sessionIds,
        body: journal.blobs.put(content),
        text: shorten(text, MAX_RESULT_LENGTH),
        calls: calls.map(({ id, name, input }) => ({
          id,
          name,
          summary: shorten(prepareCall(name, input).summary, MAX_SUMMARY_LENGTH),
        })),
        sentAt,
        sentDigest: agentOf(job).transcript.digestOfNew(),
        final: calls.length === 0 && !unfinished && !isPaused,
        usage,
        ...(searched && { window: windowAfterSearch(job, content) }),
      },
      ...(unfinished ? [job.message("Your reply was cut off. Go on from where it stopped.")] : []),
    );
    const cut = (times: number): string =>
      `${times} replies in a row ${stop === "max_tokens" ? "were cut off at the output limit (max_tokens)" : "stopped short"}. Ask for less at a time with \`pitwall say\`.`;
    if (unfinished) mayRetry(job, "cutTexts", cut);
    else if (isPaused)
      mayRetry(
        job,
        "pausedTurns",
        (times) => `The model service paused one turn ${times} times (pause_turn), and did not finish it.`,
      );
    else job.retries.gotWholeReply();
  }
  return undefined;
}

/** The service reads the prompt again after each search, and its counts add all those passes up. */
function windowAfterSearch(job: TaskHandle, content: Block[]): EventOf<"model.replied">["window"] {
  const { session } = job;
  return (
    session && {
      cachedTokens: session.cachedTokens,
      contextTokens: nextRequestTokens(job, session) + tokensIn(content),
    }
  );
}

/** A repeated id, or input that is no object, would make the service refuse every later request. */
function isSound(calls: Anthropic.ToolUseBlock[]): boolean {
  const ids = new Set(calls.map(({ id }) => id));
  const isObject = ({ input }: Anthropic.ToolUseBlock): boolean =>
    typeof input === "object" && input !== null && !Array.isArray(input);
  return ids.size === calls.length && calls.every(isObject);
}

/**
 * The service sends empty text blocks and broken Unicode, and refuses both in a request.
 * Thinking is signed over all that precedes it, so what follows a mended block goes too.
 */
function sendable(content: Anthropic.ContentBlock[]): Block[] {
  const isBlank = (block: Anthropic.ContentBlock): boolean =>
    block.type === "text" && block.text.trim() === "";
  const mended = content.findIndex((block) => isBlank(block) || hasLoneSurrogate(block));
  const isVoid = ({ type }: Anthropic.ContentBlock, index: number): boolean =>
    mended >= 0 && index >= mended && (type === "thinking" || type === "redacted_thinking");
  return content.filter((block, index) => !isBlank(block) && !isVoid(block, index));
}

function hasLoneSurrogate(value: unknown): boolean {
  if (typeof value === "string") return !value.isWellFormed();
  return typeof value === "object" && value !== null && Object.entries(value).flat().some(hasLoneSurrogate);
}
