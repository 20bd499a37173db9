import { createHash } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import type { Prompt, Segment, Ttl } from "./prompt.ts";
import type { MessageRequest } from "./request.ts";

const TTL_MS = { "5m": 5 * 60_000, "1h": 60 * 60_000 };
const LOOK_BACK = 20;

export interface InputUsage {
  input_tokens: number;
  cache_creation_input_tokens: number;
  cache_read_input_tokens: number;
  cache_creation: { ephemeral_5m_input_tokens: number; ephemeral_1h_input_tokens: number };
}

interface CacheQuote {
  usage: InputUsage;
  /** Writes and refreshes the entries. Until then, other requests cannot read them. */
  publish(): void;
}

/** The prompt up to and including one segment. */
interface Prefix {
  key: string;
  tokens: number;
  breakpoint: Ttl | undefined;
}

interface Entry {
  ttl: Ttl;
  /** The start of the last request that wrote or read it. */
  usedAt: number;
}

/** Of constant size, however long the conversation. */
interface Fingerprint {
  model: string;
  tools: string;
  system: string;
  messages: string;
  segments: number;
  tokens: number;
}

export class PromptCache {
  private readonly entries = new Map<string, Entry>();

  /** Bills a prompt against the cache as it stands at the start of its request. */
  quote(prompt: Prompt, minTokens: number, startedAt: number): CacheQuote {
    const prefixes = reachablePrefixes(prompt.segments).filter(({ tokens }) => tokens >= minTokens);
    const hit = prefixes.findLast(({ key }) => this.liveEntry(key, startedAt));
    const read = hit?.tokens ?? 0;
    const upTo = (ttl: Ttl): number => prefixes.findLast(({ breakpoint }) => breakpoint === ttl)?.tokens ?? 0;
    const longEnd = Math.max(read, upTo("1h"));
    const shortEnd = Math.max(longEnd, upTo("5m"));

    // A prefix that was read was not billed as a write, so a marker cannot extend its TTL.
    const readTtl = hit && this.liveEntry(hit.key, startedAt)?.ttl;
    const touched = prefixes.flatMap((prefix) => {
      if (!prefix.breakpoint && prefix !== hit) return [];
      const ttl =
        prefix.tokens > read ? prefix.breakpoint : (this.liveEntry(prefix.key, startedAt)?.ttl ?? readTtl);
      return ttl ? [{ key: prefix.key, ttl }] : [];
    });

    return {
      usage: {
        input_tokens: prompt.tokens - shortEnd,
        cache_creation_input_tokens: shortEnd - read,
        cache_read_input_tokens: read,
        cache_creation: {
          ephemeral_5m_input_tokens: shortEnd - longEnd,
          ephemeral_1h_input_tokens: longEnd - read,
        },
      },
      publish: () => {
        for (const { key, ttl } of touched) this.store(key, { ttl, usedAt: startedAt });
      },
    };
  }

  private liveEntry(key: string, now: number): Entry | undefined {
    const entry = this.entries.get(key);
    return entry && now < expiry(entry) ? entry : undefined;
  }

  /** A slow request must not shorten the life that a later one gave the entry. */
  private store(key: string, entry: Entry): void {
    const current = this.entries.get(key);
    if (!current || expiry(entry) > expiry(current)) this.entries.set(key, entry);
  }
}

/** Explains where a request differs from an earlier one that also asked for diagnostics. */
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

function expiry({ ttl, usedAt }: Entry): number {
  return usedAt + TTL_MS[ttl];
}

/** The prefixes that some breakpoint looks back to, shortest first. One pass hashes them all. */
function reachablePrefixes(segments: Segment[]): Prefix[] {
  const reachable = withinLookBack(segments);
  const hash = createHash("sha256");
  let tokens = 0;
  return segments.flatMap((segment, index) => {
    hash.update(segment.identity);
    tokens += segment.tokens;
    return reachable.has(index)
      ? [{ key: hash.copy().digest("base64"), tokens, breakpoint: segment.marks[0] }]
      : [];
  });
}

function withinLookBack(segments: Segment[]): Set<number> {
  const indexes = new Set<number>();
  let positionsLeft = 0;
  for (const [index, { type, marks }] of [...segments.entries()].reverse()) {
    if (type === "settings") continue;
    const inRun = (type === "tool_use" || type === "tool_result") && segments[index + 1]?.type === type;
    if (marks.length > 0) positionsLeft = LOOK_BACK;
    else if (!inRun) positionsLeft--;
    if (positionsLeft > 0) indexes.add(index);
  }
  return indexes;
}

/** Messages past `length` segments are left out: appending to a conversation is no change. */
function fingerprint({ model }: MessageRequest, { segments, tokens }: Prompt, length?: number): Fingerprint {
  function digest(tier: Segment["tier"], from = segments): string {
    const hash = createHash("sha256");
    for (const segment of from) if (segment.tier === tier) hash.update(segment.identity);
    return hash.digest("base64");
  }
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
