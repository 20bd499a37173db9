import { type Front, host, type StandIn } from "./host.ts";
import { messagesFront, type MessagesOptions } from "./messages.ts";
import { bedrockFront } from "./providers/bedrock.ts";
import { chatFront, type ChatOptions } from "./providers/chat.ts";
import { geminiFront } from "./providers/gemini.ts";
import { openRouterFront } from "./providers/openrouter.ts";
import { responsesFront } from "./providers/responses.ts";
import { vertexFront } from "./providers/vertex.ts";

const FRONTS = {
  anthropic: messagesFront,
  openai: responsesFront,
  "openai-compatible": chatFront,
  openrouter: openRouterFront,
  google: geminiFront,
  bedrock: bedrockFront,
  vertex: vertexFront,
} satisfies Record<string, (options: MessagesOptions & ChatOptions) => Front>;

export interface StandInOptions extends MessagesOptions, ChatOptions {
  provider?: keyof typeof FRONTS;
}

/**
 * Serves a strict, scripted copy of one provider's API on loopback. One script plays every provider, and sees each
 * request in the form of the Messages API. Give pitwall the result's `env` and `model`, and read its `requests`.
 *
 * It was written from documentation and recordings. These are guesses:
 * - A token is four bytes, and an image 1,600 tokens. Error messages are only close, so match on status and type.
 * - Blank text, duplicate tool names and ids, and `max_tokens` over the limit are refused.
 * - Every model reads every other's thinking, and a 1h marker on a live 5m entry does not lengthen it.
 * - An automatic cache always hits, and its writes are free. Gemini's step and lifetime are made up.
 * - Each web search bills the prompt once more, and OpenRouter has one price for every model.
 */
export function startStandIn(options: StandInOptions): Promise<StandIn> {
  return host(FRONTS[options.provider ?? "anthropic"](options), options);
}
