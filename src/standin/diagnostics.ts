import type Anthropic from "@anthropic-ai/sdk";
import type { Prompt } from "./prompt.ts";
import type { MessageRequest } from "./request.ts";
import { digestOf, type Segment } from "./segments.ts";

/** Of constant size, however long the conversation. */
interface Fingerprint {
  model: string;
  tools: string;
  system: string;
  messages: string;
  segments: number;
  tokens: number;
}

/** Says where a request parts from an earlier one. It knows only requests that asked for diagnostics. */
export class CacheDiagnostics {
  private readonly fingerprints = new Map<string, Fingerprint>();

  remember(messageId: string, request: MessageRequest, prompt: Prompt): void {
    if (request.diagnostics) this.fingerprints.set(messageId, fingerprint(request, prompt));
  }

  explain(request: MessageRequest, prompt: Prompt, tokensRead: number): Anthropic.Diagnostics | null {
    const previousId = request.diagnostics?.previous_message_id;
    if (!previousId) return null;
    const before = this.fingerprints.get(previousId);
    if (!before) return { cache_miss_reason: { type: "previous_message_not_found" } };

    const now = fingerprint(request, prompt, before.segments);
    const part = (["model", "tools", "system", "messages"] as const).find((key) => now[key] !== before[key]);
    if (!part) return null;
    const missed = Math.max(0, Math.min(before.tokens, now.tokens) - tokensRead);
    return { cache_miss_reason: { type: `${part}_changed`, cache_missed_input_tokens: missed } };
  }
}

/** Messages past `length` segments are left out: appending to a conversation is no change. */
function fingerprint({ model }: MessageRequest, { segments, tokens }: Prompt, length?: number): Fingerprint {
  const digest = (tier: Segment["tier"], from = segments): string =>
    digestOf(from.filter((segment) => segment.tier === tier));
  const messages = digest("messages", segments.slice(0, length));
  return {
    model,
    tools: digest("tools"),
    system: digest("system"),
    messages,
    segments: segments.length,
    tokens,
  };
}
