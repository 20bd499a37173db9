import type { Output } from "./generation.ts";
import type { Answer } from "./service.ts";

export interface StreamEvent {
  type: string;
  [field: string]: unknown;
}

const PING = { type: "ping" };
const UNKNOWN_EVENT = { type: "future_event", note: "Clients must ignore events that they do not know." };
const SERVED_BY = { service_tier: "standard", inference_geo: "global" };

/** Whole characters only: half a surrogate pair would not survive as JSON on the real wire. */
const FRAGMENT = /.{1,12}/gsu;

/** The body of a response that is not streamed. */
export function wholeMessage({ head, outputs, ending, usage }: Answer): object {
  const content = outputs.map(({ block }) => block);
  return {
    ...head,
    type: "message",
    role: "assistant",
    content,
    ...ending,
    usage: { ...usage, ...SERVED_BY },
  };
}

export function streamEvents(answer: Answer): StreamEvent[] {
  const { outputs, ending, usage, reply } = answer;
  const opening = {
    ...wholeMessage(answer),
    content: [],
    stop_reason: null,
    stop_sequence: null,
    stop_details: null,
    usage: {
      ...usage,
      ...SERVED_BY,
      output_tokens: Math.min(1, usage.output_tokens),
      output_tokens_details: undefined,
      server_tool_use: undefined,
    },
  };
  const events: StreamEvent[] = [
    { type: "message_start", message: opening },
    ...outputs.flatMap((output, index) => blockEvents(output, index, reply.noisy ?? false)),
    { type: "message_delta", delta: ending, usage: { ...usage, cache_creation: undefined } },
    { type: "message_stop" },
  ];
  if (reply.noisy) return events.flatMap((event) => [PING, UNKNOWN_EVENT, event]);
  return events.toSpliced(2, 0, PING);
}

function blockEvents(output: Output, index: number, noisy: boolean): StreamEvent[] {
  const split = (text: string): string[] =>
    (text.match(FRAGMENT) ?? []).flatMap((fragment) => (noisy ? [fragment, ""] : [fragment]));
  const { start, deltas } = unfold(output, split);
  const staysOpen = output.cut && output.block.type === "tool_use";
  return [
    { type: "content_block_start", index, content_block: start },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    ...(staysOpen ? [] : [{ type: "content_block_stop", index }]),
  ];
}

function unfold(
  { block, json = "" }: Output,
  split: (text: string) => string[],
): { start: object; deltas: object[] } {
  switch (block.type) {
    case "text":
      return {
        start: { ...block, text: "", ...(block.citations && { citations: [] }) },
        deltas: [
          ...(block.citations ?? []).map((citation) => ({ type: "citations_delta", citation })),
          ...split(block.text).map((text) => ({ type: "text_delta", text })),
        ],
      };
    case "redacted_thinking":
    case "web_search_tool_result":
      return { start: block, deltas: [] };
    case "thinking": {
      const fragments = block.thinking === "" ? [] : [...split(block.thinking), ""];
      const deltas = fragments.map((thinking) => ({ type: "thinking_delta", thinking }));
      const signature = { type: "signature_delta", signature: block.signature };
      return { start: { ...block, thinking: "", signature: "" }, deltas: [...deltas, signature] };
    }
    case "server_tool_use":
    case "tool_use": {
      const fragments = json === "{}" ? [""] : ["", ...split(json)];
      const deltas = fragments.map((partial_json) => ({ type: "input_json_delta", partial_json }));
      return { start: { ...block, input: {} }, deltas };
    }
  }
}
