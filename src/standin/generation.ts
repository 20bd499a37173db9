import { randomBytes } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import { blockSegment, canonical, countTokens, firstTokens, type Prompt } from "./prompt.ts";
import { type Block, isThinking, type MessageRequest } from "./request.ts";
import type { Call, Reply, ReplyBlock, StopReason } from "./script.ts";
import { citationOf } from "./web-search.ts";

const DEFAULT_THINKING = "Following the script.";
const REDACTED_TOKENS = 16;

export interface Output {
  block: Exclude<Block, { type: "image" | "tool_result" }>;
  tokens: number;
  /** Set when the reply ends inside this block. */
  cut?: boolean;
  /** A call's input, as far as it was written. */
  json?: string;
  stopSequence?: string;
}

type Settings = Pick<MessageRequest, "max_tokens" | "thinking" | "stop_sequences">;

export interface Generation {
  outputs: Output[];
  ending: Pick<Anthropic.Message, "stop_reason" | "stop_sequence" | "stop_details">;
}

/** Turns a scripted reply into signed content, cut where `max_tokens`, the window or a stop sequence would cut it. */
export function generate(reply: Reply, request: Settings, prompt: Prompt, windowLeft: number): Generation {
  const outputs: Output[] = [];
  const end = (reason: StopReason, sequence: string | null = null): Generation => {
    const details = { type: "refusal" as const, category: null, explanation: null, ...reply.refusal };
    const stop_details = reason === "refusal" ? details : null;
    return { outputs, ending: { stop_reason: reason, stop_sequence: sequence, stop_details } };
  };
  const outOfRoom = windowLeft < request.max_tokens ? "model_context_window_exceeded" : "max_tokens";
  let room = Math.min(request.max_tokens, windowLeft);
  const scriptedStop = reply.refusal ? "refusal" : reply.stop;

  if (room === 0) return end(outOfRoom);
  for (const planned of reply.blocks ?? defaultBlocks(reply, request)) {
    if (room === 0) return end(outOfRoom);
    const output = write(planned, room, request, prompt);
    room -= output.tokens;
    outputs.push(output);
    if (!isThinking(output.block))
      prompt.chain.extend(canonical(blockSegment("messages", "assistant", output.block)));
    if (output.stopSequence) return end("stop_sequence", output.stopSequence);
    if (output.cut) return end(room === 0 ? outOfRoom : (scriptedStop ?? "max_tokens"));
  }
  return end(
    scriptedStop ?? (outputs.some(({ block }) => block.type === "tool_use") ? "tool_use" : "end_turn"),
  );
}

/** Random, so that ids stay unique in a conversation that outlives the stand-in. */
export function newId(kind: "msg" | "req" | "toolu" | "srvtoolu"): string {
  return `${kind}_01${randomBytes(11).toString("hex")}`;
}

function defaultBlocks(reply: Reply, request: Settings): ReplyBlock[] {
  const { thinking = DEFAULT_THINKING, text, calls = [] } = reply;
  const blocks: ReplyBlock[] = [];
  if (request.thinking.type !== "disabled") blocks.push({ type: "thinking", thinking });
  if (text) blocks.push({ type: "text", text });
  return [...blocks, ...calls.map((call) => ({ type: "tool_use" as const, ...call }))];
}

function write(planned: ReplyBlock, room: number, request: Settings, prompt: Prompt): Output {
  const { chain, searches } = prompt;
  switch (planned.type) {
    case "text": {
      const output = writeText(planned.text, room, request.stop_sequences);
      const cited = planned.cites && { citations: [citationOf(planned.cites)] };
      return { ...output, block: { ...output.block, ...cited } };
    }
    case "search": {
      const block = searches.call(planned.query);
      const json = JSON.stringify(block.input);
      return { block, json, tokens: Math.min(room, countTokens(json)) };
    }
    // What a search finds is input, not output.
    case "search_result":
      return { block: searches.result(planned.pages), tokens: 0 };
    case "tool_use":
      return writeCall(planned, room);
    case "thinking": {
      const { text, tokens, cut } = fit(planned.thinking, room);
      const thinking = request.thinking.display === "summarized" ? text : "";
      return { block: { type: "thinking", thinking, signature: chain.sign(thinking, tokens) }, tokens, cut };
    }
    case "redacted_thinking": {
      const tokens = Math.min(room, REDACTED_TOKENS);
      return { block: { type: "redacted_thinking", data: chain.sign("", tokens) }, tokens };
    }
  }
}

function writeText(planned: string, room: number, stopSequences: string[]): Output {
  const { text, tokens, cut } = fit(planned, room);
  const [stopSequence] = stopSequences
    .filter((sequence) => text.includes(sequence))
    .sort((a, b) => text.indexOf(a) - text.indexOf(b));
  if (!stopSequence) return { block: { type: "text", text }, tokens, cut };
  const before = text.slice(0, text.indexOf(stopSequence));
  return { block: { type: "text", text: before }, tokens: countTokens(before), stopSequence };
}

function writeCall({ name, input, cutAt }: Call, room: number): Output {
  const nameTokens = Math.min(room, countTokens(name));
  const whole = JSON.stringify(input);
  const { text: json, tokens } = fit(whole.slice(0, cutAt), room - nameTokens);
  const cut = json !== whole || cutAt !== undefined;
  return {
    block: {
      type: "tool_use",
      id: newId("toolu"),
      name,
      input: cut ? {} : { ...input },
      caller: { type: "direct" },
    },
    tokens: nameTokens + tokens,
    cut,
    json,
  };
}

function fit(whole: string, room: number): { text: string; tokens: number; cut: boolean } {
  const text = firstTokens(whole, room);
  return { text, tokens: countTokens(text), cut: text !== whole };
}
