// The events of an agent's conversation: its sessions, requests and calls.
import { z } from "zod";
import { event, ofCall, ofExecution, ofSession, ofTask } from "./define-event.ts";
import { Actor, Bill, BlobId, CacheMiss, Id } from "./values.ts";

const ClosingCause = z.enum([
  "context-full",
  "asked",
  "model-changed",
  "cache-cold",
  "rejected",
  "rewound",
  "handed-over",
  "session-lost",
]);

export const SESSION_EVENTS = [
  /** `agentVersion` is the blob that holds model, instructions and tools, as every request sends them. */
  event("session.started", {
    ...ofSession,
    cause: z.enum(["start", ...ClosingCause.options]),
    model: z.string(),
    agentVersion: BlobId,
    projectPart: BlobId,
    taskPart: BlobId,
    /** For a hosted agent's session: its program's name. */
    program: z.string().optional(),
  }),
  /** The hosted program has taken the session's opening, and knows the session by this id. */
  event("session.linked", { ...ofSession, id: z.string() }),
  /** After a rewind or a fork: the session goes on as it was at the end of that turn. `text` is the turn's reply. */
  event("session.restored", {
    ...ofSession,
    text: z.string(),
    state: z.object({
      turns: z.int(),
      openingTokens: z.number(),
      cachedTokens: z.number(),
      cacheUsedAt: z.number(),
      contextTokens: z.number(),
      unsent: z.array(BlobId),
      final: z.boolean(),
    }),
  }),
  event("compaction.requested", { ...ofSession, cause: ClosingCause, by: Actor.nullable() }),
  event("summary.requested", ofSession),
  /** With no `summary`, the next window opens on what the engine knows by itself. */
  event("summary.finished", {
    ...ofSession,
    summary: BlobId.nullable(),
    error: z.string().nullable(),
    usage: Bill.nullable(),
  }),
  event("cache.warmed", { ...ofSession, sentAt: z.number(), usage: Bill }),
  /** A request that no other event accounts for: a rating, a second opinion, or a warming of the cache that broke off. */
  event("request.billed", {
    ...ofTask,
    purpose: z.enum(["rating", "warm", "probe", "second-opinion"]),
    usage: Bill,
  }),
  /** A request from the sandbox, whose key the engine adds. `estimate` is charged if the engine stops before its outcome. */
  event("gateway.requested", {
    ...ofExecution,
    request: Id,
    model: z.string(),
    estimate: Bill,
    /** No reply of the agent's will count it, so it is a turn of its own. */
    isTurn: z.boolean().optional(),
  }),
  event("gateway.finished", {
    ...ofExecution,
    request: Id,
    model: z.string(),
    error: z.string().nullable(),
    usage: Bill.nullable(),
    /** It was answered, had tools and named the task's model, so its size is that of the context. */
    isConversation: z.boolean().optional(),
  }),
  event("cache.missed", { ...ofSession, miss: CacheMiss }),
  /** `blocks` make up the user message that this request adds to the transcript; a retry adds none. */
  event("model.requested", { ...ofSession, blocks: z.array(BlobId) }),
  event("model.replied", {
    ...ofSession,
    body: BlobId,
    text: z.string(),
    /** What the replies that were cut off just before it had said. */
    start: z.string().optional(),
    calls: z.array(z.object({ id: z.string(), name: z.string(), summary: z.string() })),
    /** The agent says that its work is finished. */
    final: z.boolean(),
    sentAt: z.number(),
    /** Of the bytes that the request added, to name the cause if a later one fails to repeat them. */
    sentDigest: z.string(),
    /** An estimate of the window, where `usage` adds up the several passes of a web search. */
    window: z.object({ cachedTokens: z.number(), contextTokens: z.number() }).optional(),
    /** A fork's copy of its origin's reply, which no budget counts. */
    inherited: z.boolean().optional(),
    usage: Bill,
  }),
  event("web.searched", { ...ofSession, query: z.string() }),
  /** Nothing joins the transcript. A reply that was discarded is still paid for. */
  event("model.failed", { ...ofSession, error: z.string(), usage: Bill.nullable() }),
  /** One more call of the last reply. A hosted agent reports them one by one. */
  event("tool.called", { ...ofCall, name: z.string(), summary: z.string(), body: BlobId }),
  event("tool.started", {
    ...ofCall,
    name: z.string(),
    summary: z.string(),
    writes: z.boolean(),
  }),
  /** Every call gets one, also a call that never started. `cwd` is where it left the shell. */
  event("tool.finished", {
    ...ofCall,
    failed: z.boolean(),
    body: BlobId,
    cwd: z.string().optional(),
    /** Names the call, where other events may lie between its start and this. */
    of: z.object({ name: z.string(), summary: z.string() }).optional(),
  }),

  // The helper of an `explore` call. It starts again after each pause, and its answer is the call's result.
  event("helper.started", ofCall),
  event("helper.requested", {
    ...ofCall,
    /** The request repeats this many messages of the helper's transcript, and `blocks` make up one more. */
    keeps: z.int(),
    blocks: z.array(BlobId),
    /** False for a request that is made again, which is no further turn. */
    isTurn: z.boolean(),
    /** The helper has been told to answer now. */
    isLast: z.boolean(),
    /** What is charged if the engine stops before the outcome. */
    estimate: Bill,
  }),
  event("helper.replied", {
    ...ofCall,
    blocks: z.array(BlobId),
    stopReason: z.string(),
    /** For display: the start of its question, and a summary of each call that it makes. */
    topic: z.string(),
    doing: z.array(z.string()),
    /** The size of the request plus the reply. */
    contextTokens: z.number(),
    usage: Bill,
  }),
  event("helper.failed", { ...ofCall, error: z.string(), usage: Bill.nullable() }),
  event("helper.paused", ofCall),
] as const;
