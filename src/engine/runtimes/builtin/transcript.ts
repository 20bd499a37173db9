import { hash } from "node:crypto";
import type { RuntimeSession } from "../../../protocol/state.ts";
import {
  type Block,
  blocksIn,
  type Message,
  tokensIn,
  type ToolCallBlock,
} from "../../services/model/messages.ts";
import { providerOf } from "../../services/model/models.ts";
import type { ModelRequest } from "../../services/model/provider.ts";
import { AgentVersion } from "../../services/prompts.ts";
import type { JournalReader } from "../runtime.ts";

interface Piece {
  blocks: Block[];
  tokens: number;
}

/** Tools and system prompt are mostly prose, which takes fewer tokens than what `tokensIn` allows for. */
export function fixedTokens({ system, tools }: AgentVersion): number {
  return Math.ceil(Buffer.byteLength(system + JSON.stringify(tools)) / 3);
}

/** A session's messages. They are only ever read from the journal, so a restart cannot change a byte. */
export class Transcript {
  readonly session: string;
  readonly version: AgentVersion;
  readonly projectPart: string;
  readonly fixedTokens: number;
  private readonly loaded: Message[] = [];
  /** The event of each message. */
  private readonly seqs: number[] = [];
  /** For each reply: how many messages its request had, and the digest of those that were new in it. */
  private readonly sent: { length: number; digest: string }[] = [];
  /** For each message that has been asked about: the estimated tokens up to its end. */
  private readonly totals: number[] = [];
  /** What waits to join the next message, by blob. Each turn asks about it many times. */
  private readonly pending = new Map<string, Piece>();
  private standing: number | undefined;
  /** How many of `sent` are known to match their digests. */
  private verified = 0;
  private readonly cacheKey: string;
  private seq: number;
  private readAt: RuntimeSession | undefined;

  constructor(
    private readonly journal: JournalReader,
    private readonly task: string,
    session: RuntimeSession,
  ) {
    this.session = session.id;
    this.version = AgentVersion.parse(journal.blobs.get(session.agentVersion));
    this.projectPart = session.projectPart;
    this.fixedTokens = fixedTokens(this.version);
    this.cacheKey = `${session.agentVersion.slice(0, 16)}-${session.projectPart.slice(0, 16)}`;
    this.seq = session.startSeq;
  }

  get messages(): readonly Message[] {
    const { blobs, state } = this.journal;
    // Each event that adds a message also changes the session's record.
    if (this.readAt && this.readAt === state.sessions[this.session]) return this.loaded;
    for (const event of this.journal.eventsOf(this.task, { after: this.seq })) {
      this.seq = event.seq;
      if (event.type === "task.rewound" && event.turn !== undefined) this.dropAfter(event.to);
      if (!("session" in event) || event.session !== this.session) continue;
      if (event.type === "model.requested" && event.blocks.length > 0) {
        this.loaded.push({ role: "user", content: event.blocks.flatMap((id) => this.piece(id).blocks) });
        this.pending.clear();
      } else if (event.type === "model.replied") {
        this.sent.push({ length: this.loaded.length, digest: event.sentDigest });
        this.loaded.push({ role: "assistant", content: blocksIn(blobs, event.body) });
      }
      if (this.seqs.length < this.loaded.length) this.seqs.push(event.seq);
    }
    this.readAt = state.sessions[this.session];
    return this.loaded;
  }

  /** The messages of the last request that was answered, which is what the cache holds. */
  get answered(): readonly Message[] {
    return this.messages.slice(0, this.sent.at(-1)?.length ?? 0);
  }

  /** What was sent since the last reply, and has had no answer. */
  get unanswered(): readonly Message[] {
    return this.messages.slice((this.sent.at(-1)?.length ?? -1) + 1);
  }

  /** An estimate for all the messages. */
  get tokens(): number {
    const { totals } = this;
    for (const { content } of this.messages.slice(totals.length))
      totals.push((totals.at(-1) ?? 0) + tokensIn(content));
    return totals.at(-1) ?? 0;
  }

  /** About what the next window will hold before any turn: the prompt and this one's opening, without its quoted turns. */
  get standingTokens(): number {
    const [opening] = this.messages;
    if (!opening) return this.fixedTokens;
    const isKept = (block: Block): boolean => block.type === "text" && !block.text.startsWith("<earlier>");
    return (this.standing ??= this.fixedTokens + tokensIn(opening.content.filter(isKept)));
  }

  /** A blob that the next request will add. */
  piece(id: string): Piece {
    let piece = this.pending.get(id);
    if (!piece) {
      const blocks = blocksIn(this.journal.blobs, id);
      this.pending.set(id, (piece = { blocks, tokens: tokensIn(blocks) }));
    }
    return piece;
  }

  /** The input of one of the last reply's tool calls. */
  inputOf(call: string): unknown {
    const blocks = this.messages.findLast(({ role }) => role === "assistant")?.content ?? [];
    return blocks.find((block): block is ToolCallBlock => block.type === "tool_use" && block.id === call)
      ?.input;
  }

  request(maxTokens: number, messages = this.messages): ModelRequest {
    const { version: prompt, cacheKey } = this;
    return { prompt, messages, cachedMessages: this.sent.at(-1)?.length, maxTokens, cacheKey };
  }

  lastRequest(): ModelRequest {
    return this.request(0, this.answered);
  }

  /** Identifies what the request in flight adds to the one before it. */
  digestOfNew(): string {
    const { length } = this.messages;
    return this.digest(this.sent.at(-1)?.length ?? 0, length);
  }

  /** The first part that would not be sent today as it was sent then. Only a fault in pitwall can cause one. */
  firstChange(): string | null {
    for (const { length, digest } of this.sent.slice(this.verified)) {
      const from = this.sent[this.verified - 1]?.length ?? 0;
      if (this.digest(from, length) !== digest)
        return from === 0
          ? "the opening (tools, system prompt or message 1)"
          : `message ${from + 1} or ${length}`;
      this.verified++;
    }
    return null;
  }

  /** What stays is a prefix of what was sent, byte for byte. */
  private dropAfter(seq: number): void {
    const kept = this.seqs.findLastIndex((each) => each <= seq) + 1;
    this.loaded.length = this.seqs.length = kept;
    this.sent.length = this.sent.findLastIndex(({ length }) => length < kept) + 1;
    this.totals.splice(kept);
    this.verified = Math.min(this.verified, this.sent.length);
    this.standing = undefined;
  }

  private digest(from: number, to: number): string {
    const prompt = from === 0 && providerOf(this.version).encodePrompt(this.version);
    const sent = JSON.stringify([prompt, this.loaded.slice(from, to)]);
    return hash("sha256", sent).slice(0, 16);
  }
}
