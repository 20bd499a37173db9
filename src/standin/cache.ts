import { createHash } from "node:crypto";
import type { Prompt } from "./prompt.ts";
import type { Segment, Ttl } from "./segments.ts";

const TTL_MS = { "5m": 5 * 60_000, "1h": 60 * 60_000 };
const LOOK_BACK = 20;

export interface InputUsage {
  input_tokens: number;
  cache_creation_input_tokens: number;
  cache_read_input_tokens: number;
  cache_creation: { ephemeral_5m_input_tokens: number; ephemeral_1h_input_tokens: number };
}

export interface CacheQuote {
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

export class PromptCache {
  private readonly entries = new Map<string, Entry>();

  /** Bills a prompt against the cache as it stands at the start of its request. */
  quote(prompt: Prompt, minTokens: number, startedAt: number): CacheQuote {
    const prefixes = reachablePrefixes(prompt.segments).filter(({ tokens }) => tokens >= minTokens);
    const hit = prefixes.findLast(({ key }) => this.live(key, startedAt));
    const read = hit?.tokens ?? 0;
    const upTo = (ttl: Ttl): number => prefixes.findLast(({ breakpoint }) => breakpoint === ttl)?.tokens ?? 0;
    const longEnd = Math.max(read, upTo("1h"));
    const shortEnd = Math.max(longEnd, upTo("5m"));

    // What was read was not paid for as a write, so a marker cannot give it a longer life than it had.
    const readTtl = hit && this.live(hit.key, startedAt)?.ttl;
    const touched = prefixes.flatMap((prefix) => {
      if (!prefix.breakpoint && prefix !== hit) return [];
      const ttl =
        prefix.tokens > read ? prefix.breakpoint : (this.live(prefix.key, startedAt)?.ttl ?? readTtl);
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

  private live(key: string, now: number): Entry | undefined {
    const entry = this.entries.get(key);
    return entry && now < expiry(entry) ? entry : undefined;
  }

  /** A slow request must not shorten the life that a later one gave the entry. */
  private store(key: string, entry: Entry): void {
    const current = this.entries.get(key);
    if (!current || expiry(entry) > expiry(current)) this.entries.set(key, entry);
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
