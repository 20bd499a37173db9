// How much a tool's result may hold, and the event that records it.
import type { NewEvent } from "../../../protocol/events.ts";
import type { OpenCall, RuntimeSession } from "../../../protocol/state.ts";
import {
  type Block,
  BYTES_PER_TOKEN,
  IMAGE_TOKENS,
  imagesAmong,
  tokensIn,
  toolResult,
} from "../../services/model/messages.ts";
import { MAX_OPENING_SHARE } from "../opening.ts";
import { summaryReserve } from "./compaction.ts";
import { areTooManyForAReply } from "./images.ts";
import type { AgentState } from "./state.ts";
import { bytesOf, cutToFit } from "../../base/fit.ts";
import { saveOutput } from "./tools/shell-output.ts";
import { MAX_RESULT_LENGTH, type ToolContext, type ToolOutput } from "./tools/tool.ts";
import { nextRequestTokens } from "./window.ts";

/** What a result may have beyond its room, for the lines that say how to get the rest. */
const NOTE_BYTES = 500;
const MIN_ROOM = 500;
/** One reply's results leave a new window these tokens for acting on them. */
const WORKING_TOKENS = 10_000;
/** A small window cannot spare those, and gives the results this share of its free part. */
const SMALL_WINDOW_SHARE = 0.4;
/** What a new window adds to the last one's opening, with a summary of the length that is asked for. */
const HANDOVER_TOKENS = 1200;

/** The bytes that each of `calls` results may have, so that a prompt of `used` tokens stays within `limit`. */
export function roomFor(limit: number, used: number, calls: number): number {
  const each = Math.floor(((limit - used) * BYTES_PER_TOKEN) / Math.max(1, calls));
  // A little more than the notes take, for the block around the text.
  return Math.min(MAX_RESULT_LENGTH, Math.max(MIN_ROOM, each - NOTE_BYTES - 50));
}

/**
 * In bytes, for each of the calls that are still open. Where the window has only a sliver left, that is the room in
 * the next one, which opens with the results that the model has not seen.
 */
export function resultRoom(agent: AgentState): number {
  const { session } = agent.context;
  if (!session) return MAX_RESULT_LENGTH;
  const calls = session.calls.length;
  const unsent = unsentResults(agent, session);
  const inNext = roomFor(tokensForResults(agent, unsent), tokensIn(unsent), calls);
  const inThis = roomFor(tokensLeft(agent, session), 0, calls);
  return inThis < inNext / 2 ? inNext : Math.min(inThis, inNext);
}

/** For a result or an error that its tool has not kept within its room: cuts it, and keeps the whole in a file. */
export async function fitResult(
  { services: { secrets } }: Pick<AgentState, "services">,
  output: ToolOutput,
  { sandbox, room }: Pick<ToolContext, "sandbox" | "room">,
): Promise<ToolOutput> {
  const given = typeof output === "string" ? output : output.text;
  if (bytesOf(given) <= room + NOTE_BYTES) return output;
  // First, since half a secret would not be recognised.
  const whole = secrets.mask(given);
  const text = `${cutToFit(whole, room)}\n${await saveOutput(sandbox.control, whole)}`;
  return typeof output === "string" ? text : { ...output, text };
}

export function callResult(
  agent: AgentState,
  call: OpenCall,
  output: ToolOutput,
  failed: boolean,
): Extract<NewEvent, { type: "tool.finished" }> {
  const { journal, secrets } = agent.services;
  const { text, image } = typeof output === "string" ? { text: output, image: undefined } : output;
  const whole = toolResult(call.id, secrets.mask(text), failed, image);
  const problem = image && imageProblem(agent, whole);
  const blocks = problem
    ? toolResult(call.id, `${secrets.mask(text)}\n[The image is not shown: ${problem}]`, failed)
    : whole;
  const body = journal.blobs.put(blocks);
  return { type: "tool.finished", ...agent.context.sessionIds, call: call.id, failed, body };
}

/** Why there is no room for one more image. A compaction must be able to keep it, unless it can keep none. */
function imageProblem(agent: AgentState, result: Block[]): string | undefined {
  const { session } = agent.context;
  if (!session) return undefined;
  if (agent.model.takesImages === false) return "your model cannot see images.";
  const unsent = unsentResults(agent, session);
  if (areTooManyForAReply([...unsent, ...result]))
    return "one reply's results can hold no more images. Ask for it again in your next reply.";
  const inNext = tokensInNext(agent);
  if (inNext < IMAGE_TOKENS)
    return tokensLeft(agent, session) < IMAGE_TOKENS ? "your context window is too small for it." : undefined;
  return inNext - tokensIn(unsent) < IMAGE_TOKENS
    ? "your context window has no room for it beside the other results. Ask for it alone."
    : undefined;
}

/** What one reply's results may take together, so that a compaction can keep them whole. */
function tokensForResults(agent: AgentState, unsent: Block[]): number {
  const most = tokensInNext(agent);
  const free = agent.promptLimit - agent.transcript.standingTokens;
  const share = Math.max(free * SMALL_WINDOW_SHARE, most - WORKING_TOKENS);
  // Otherwise one image would leave nothing for the text beside it.
  const images = imagesAmong(unsent).length * IMAGE_TOKENS;
  return Math.max(share, Math.min(share + images, most));
}

function tokensLeft(agent: AgentState, session: RuntimeSession): number {
  return agent.promptLimit - summaryReserve(agent.services.folders) - nextRequestTokens(agent, session);
}

/** About how much the next window's opening can hold of results that the model has not seen. */
function tokensInNext({ promptLimit, transcript }: AgentState): number {
  return promptLimit * MAX_OPENING_SHARE - transcript.standingTokens - HANDOVER_TOKENS;
}

/** Those that the last reply has had so far. */
function unsentResults({ transcript }: AgentState, session: RuntimeSession): Block[] {
  return session.unsent.flatMap((id) => transcript.piece(id).blocks);
}
