import type { RuntimeSession } from "../../../protocol/state.ts";
import type { CacheMiss, Usage } from "../../../protocol/values.ts";
import type { Message } from "../../services/model/messages.ts";
import { CACHE_TTL_MS } from "../../services/model/prefix-gate.ts";
import { holdsImage } from "./context/attached-images.ts";
import type { Transcript } from "./context/transcript.ts";

const NEW_WINDOW: Record<RuntimeSession["cause"], Omit<CacheMiss, "tokens"> | null> = {
  start: null,
  "context-full": { cause: "compacted", detail: "the context window was full" },
  rewound: { cause: "compacted", detail: "the task was rewound" },
  asked: { cause: "compacted", detail: "you asked for it" },
  rejected: { cause: "compacted", detail: "the service no longer accepted the transcript" },
  "cache-cold": { cause: "expired", detail: "the task went on from its snapshot, which was cheaper" },
  "model-changed": { cause: "model changed", detail: "each model and effort has its own cache" },
};

export function isCacheCold({ cachedTokens, cacheUsedAt }: RuntimeSession, now: number): boolean {
  return cachedTokens > 0 && now - cacheUsedAt >= CACHE_TTL_MS;
}

/** The tokens of a reply's prompt that were paid for in full again, and why. `session` is as it was before the request. */
export function missOf(
  session: RuntimeSession,
  usage: Usage,
  sentAt: number,
  transcript: Transcript,
): CacheMiss | null {
  if (session.turns === 0) {
    const cause = NEW_WINDOW[session.cause];
    return cause && usage.cacheWrite > 0 ? { ...cause, tokens: usage.cacheWrite } : null;
  }
  const tokens = session.cachedTokens - usage.cacheRead;
  if (tokens <= 0) return null;
  if (isCacheCold(session, sentAt)) {
    return {
      cause: "expired",
      tokens,
      detail: `${Math.round((sentAt - session.cacheUsedAt) / 60_000)} minutes had passed since the last request`,
    };
  }
  const changed = transcript.firstChange();
  if (changed)
    return { cause: "prefix changed", tokens, detail: `${changed} differs from what was sent before` };
  const showsImage = ({ content }: Message): boolean => content.some(holdsImage);
  if (transcript.unanswered.some(showsImage) && !transcript.answered.some(showsImage))
    return { cause: "first image", tokens, detail: "the service caches a conversation with images apart" };
  return {
    cause: "unexplained",
    tokens,
    detail: "the same bytes were sent in time, so the service dropped its entry",
  };
}
