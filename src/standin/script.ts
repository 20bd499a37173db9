import type { IncomingHttpHeaders } from "node:http";
import type Anthropic from "@anthropic-ai/sdk";
import type { ErrorStatus } from "./errors.ts";

export type StopReason = Anthropic.StopReason;

/** Plays the model. It sees only requests that passed validation. */
export type Script = (request: ScriptRequest) => Reply | Promise<Reply>;

export interface ScriptRequest {
  /** As the client sent it. */
  body: Anthropic.MessageCreateParams;
  headers: IncomingHttpHeaders;
  /** The number of assistant messages so far. */
  turn: number;
  /** The text of the first user message. */
  opening: string;
  /** All text and tool-result text after the last assistant message. */
  heard: string;
  /** Aborted when the client hangs up. */
  signal: AbortSignal;
}

export interface Reply {
  thinking?: string;
  text?: string;
  calls?: Call[];
  /** The exact content, in place of `thinking`, `text` and `calls`. */
  blocks?: ReplyBlock[];
  /** By default `tool_use` when there are calls, else `end_turn`. */
  stop?: StopReason;
  /** Ends the reply, after whatever content it has, with a refusal. */
  refusal?: Partial<Pick<Anthropic.RefusalStopDetails, "category" | "explanation">>;
  fault?: Fault;
  /** Writes the stream this many bytes at a time, through the middle of lines and characters. */
  chunkBytes?: number;
  /** Mixes pings, unknown events and empty fragments into the stream. */
  noisy?: boolean;
}

export interface Call {
  name: string;
  input: object;
  /** Ends the reply after this many characters of the input's JSON, with the block unclosed. */
  cutAt?: number;
}

/** What a web search finds. */
export interface Page {
  url: string;
  title: string;
  text: string;
}

export type ReplyBlock =
  | { type: "text"; text: string; cites?: Page }
  | { type: "search"; query: string }
  /** Answers the oldest open search, which may be one of the reply before. */
  | { type: "search_result"; pages: Page[] }
  | { type: "thinking"; thinking: string }
  | { type: "redacted_thinking" }
  | ({ type: "tool_use" } & Call);

export type Fault =
  | { type: "http"; status: ErrorStatus; message?: string; retryAfter?: number; errorCode?: string }
  | StreamFault;

/** `after` counts the events that get through: half of them by default, and at 0 not even the headers. */
type StreamFault =
  | { type: "error_event"; status?: ErrorStatus; after?: number }
  | { type: "reset"; after?: number }
  | { type: "stall"; after?: number }
  | { type: "no_message_stop" };

type Step = Reply | Script;

export function say(text: string): Reply {
  return { text };
}

export function call(name: string, input: object, text?: string): Reply {
  return { text, calls: [{ name, input }] };
}

export function bash(command: string, text?: string): Reply {
  return call("bash", { command }, text);
}

/** Gives each question to a helper. In a playbook, the play whose key is in the question scripts that helper. */
export function explore(...questions: string[]): Reply {
  return { calls: questions.map((question) => ({ name: "explore", input: { question } })) };
}

/** The key of the play for a second agent that reads a diff. */
export const SECOND_OPINION = "A second opinion";

export function isSecondOpinion({ headers }: ScriptRequest): boolean {
  return headers["x-pitwall-purpose"] === "second-opinion";
}

/** A second agent's answer. */
export function findings(...found: { path: string; line?: number; side?: "old"; text: string }[]): Reply {
  return say(JSON.stringify({ findings: found }));
}

export function httpError(status: ErrorStatus, message?: string): Reply {
  return { fault: { type: "http", status, message } };
}

export function rateLimited(retryAfterSeconds: number): Reply {
  return { fault: { type: "http", status: 429, retryAfter: retryAfterSeconds } };
}

/** The 429 that no retry cures. */
export function spendCapped(): Reply {
  const message = "Your organization has reached its monthly spend limit.";
  return { fault: { type: "http", status: 429, message, errorCode: "enforced_spend_limit_reached" } };
}

/**
 * Picks the play whose key occurs in the opening message (the longest, if several do) and the step by turn.
 * It keeps no state, so a conversation can be resumed at any point.
 */
export function playbook(plays: Record<string, Step[]>): Script {
  const longestFirst = Object.entries(plays).sort(([a], [b]) => b.length - a.length);
  return (request) => {
    // Its opening holds the goal too.
    const steps = isSecondOpinion(request)
      ? (plays[SECOND_OPINION] ?? [findings()])
      : longestFirst.find(([key]) => request.opening.includes(key))?.[1];
    if (!steps) return say("I am a scripted model, and I have no script for this goal.");
    return perform(steps[request.turn] ?? say("The script has ended."), request);
  };
}

/** Moves one step on each time it is asked, and stays on the last. A retry repeats its turn, so faults need this. */
export function attempts(first: Step, ...later: Step[]): Script {
  let next = first;
  return (request) => {
    const step = next;
    next = later.shift() ?? step;
    return perform(step, request);
  };
}

function perform(step: Step, request: ScriptRequest): Reply | Promise<Reply> {
  return typeof step === "function" ? step(request) : step;
}
