// An answer as the Messages API puts it on the wire.
import type { Output } from "./generation.ts";
import { type Encoding, EVENT_STREAM, fragmentsOf, namedEvent, type StreamEvent } from "./responder.ts";
import type { Answer } from "./service.ts";

const PING = { type: "ping" };
const UNKNOWN_EVENT = { type: "future_event", note: "Clients must ignore events that they do not know." };
const SERVED_BY = { service_tier: "standard", inference_geo: "global" };

export function messagesEncoding(
  answer: Answer,
  frame: (event: StreamEvent) => string | Buffer = namedEvent,
): Encoding {
  return {
    contentType: EVENT_STREAM,
    whole: () => wholeMessage(answer),
    frames() {
      const events = streamEvents(answer);
      const deltasOf = (index: unknown): StreamEvent[] =>
        events.filter((event) => event.type === "content_block_delta" && event.index === index);
      // Buffered input takes as long to write, but nothing of it is sent until all of it is there.
      const held = new Map(
        answer.buffered.flatMap((index) =>
          deltasOf(index).map((event, at, all) => [event, at === 0 ? all.length : 0] as const),
        ),
      );
      return events.map((event) => ({
        data: frame(event),
        paces: held.get(event) ?? Number(event.type === "content_block_delta"),
      }));
    },
    closingFrames: 1,
    failure: (error, requestId) => [{ data: frame(error.body(requestId)) }],
  };
}

/** The body of a response that is not streamed. */
function wholeMessage({ head, outputs, ending, usage }: Answer): object {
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

function streamEvents(answer: Answer): StreamEvent[] {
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
  const { start, deltas } = splitBlock(output, (text) => fragmentsOf(text, noisy));
  const staysOpen = output.cut && output.block.type === "tool_use";
  return [
    { type: "content_block_start", index, content_block: start },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    ...(staysOpen ? [] : [{ type: "content_block_stop", index }]),
  ];
}

function splitBlock(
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
