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

/** Serves a strict, scripted copy of one provider's API on loopback. */
export function startStandIn(options: StandInOptions): Promise<StandIn> {
  return host(FRONTS[options.provider ?? "anthropic"](options), options);
}
