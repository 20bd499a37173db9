import { createHash } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import type { RuntimeSession } from "../../../../protocol/state.ts";
import type { Journal } from "../../../services/journal/journal.ts";
import { blocksIn, type Message } from "../../../services/model/messages.ts";
import type { ModelRequest } from "../../../services/model/meter.ts";
import { AgentVersion } from "./agent-version.ts";

const CACHED = { cache_control: { type: "ephemeral" } } as const;

/** A session's messages. They are only ever read from the journal, so a restart cannot change a byte. */
export class Transcript {
  readonly session: string;
  readonly version: AgentVersion;
  readonly #journal: Journal;
  readonly #task: string;
  readonly #messages: Message[] = [];
  /** For each reply: how many messages its request had, and the digest of those that were new in it. */
  readonly #sent: { length: number; digest: string }[] = [];
  #seq: number;
  #readAt: RuntimeSession | undefined;

  constructor(journal: Journal, task: string, session: RuntimeSession) {
    this.session = session.id;
    this.version = AgentVersion.parse(journal.blobs.get(session.agentVersion));
    this.#journal = journal;
    this.#task = task;
    this.#seq = session.startSeq;
  }

  get messages(): readonly Message[] {
    const { blobs, state } = this.#journal;
    // Each event that adds a message also changes the session's record.
    if (this.#readAt && this.#readAt === state.sessions[this.session]) return this.#messages;
    for (const event of this.#journal.eventsOf(this.#task, { after: this.#seq })) {
      this.#seq = event.seq;
      if (!("session" in event) || event.session !== this.session) continue;
      if (event.type === "model.requested" && event.blocks.length > 0) {
        this.#messages.push({ role: "user", content: event.blocks.flatMap((id) => blocksIn(blobs, id)) });
      } else if (event.type === "model.replied") {
        this.#sent.push({ length: this.#messages.length, digest: event.sentDigest });
        this.#messages.push({ role: "assistant", content: blocksIn(blobs, event.body) });
      }
    }
    this.#readAt = state.sessions[this.session];
    return this.#messages;
  }

  /** The messages of the last request that was answered, which is what the cache holds. */
  get answered(): readonly Message[] {
    return this.messages.slice(0, this.#sent.at(-1)?.length ?? 0);
  }

  /** What was sent since the last reply, and has had no answer. */
  get unanswered(): readonly Message[] {
    return this.messages.slice((this.#sent.at(-1)?.length ?? -1) + 1);
  }

  /** The input of one of the last reply's tool calls. */
  inputOf(call: string): unknown {
    const blocks = this.messages.findLast(({ role }) => role === "assistant")?.content ?? [];
    return blocks.find(
      (block): block is Anthropic.ToolUseBlockParam => block.type === "tool_use" && block.id === call,
    )?.input;
  }

  /** Four breakpoints: after what all agents share, after what a project's tasks share, where the last request ended, and at the end. */
  request(maxTokens: number, history = this.messages): ModelRequest {
    const messages = [...history];
    if (this.version.thinking) {
      markCached(messages, 0, 0);
      markCached(messages, (this.#sent.at(-1)?.length ?? 0) - 1, -1);
      markCached(messages, messages.length - 1, -1);
    }
    return { ...this.#head(), max_tokens: maxTokens, messages };
  }

  lastRequest(): ModelRequest {
    return this.request(0, this.answered);
  }

  /** Identifies what the request in flight adds to the one before it. */
  digestOfNew(): string {
    const { length } = this.messages;
    return this.#digest(this.#sent.at(-1)?.length ?? 0, length);
  }

  /** The first part that would not be sent today as it was sent then. Only a fault in pitwall can cause one. */
  firstChange(): string | null {
    let from = 0;
    for (const { length, digest } of this.#sent) {
      if (this.#digest(from, length) !== digest)
        return from === 0
          ? "the opening (tools, system prompt or message 1)"
          : `message ${from + 1} or ${length}`;
      from = length;
    }
    return null;
  }

  #head(): Omit<ModelRequest, "max_tokens" | "messages"> {
    const { model, effort, system, tools, thinking } = this.version;
    if (!thinking) return { model, tools, system };
    return {
      model,
      thinking,
      ...(effort && { output_config: { effort } }),
      tools,
      system: [{ type: "text", text: system, ...CACHED }],
    };
  }

  #digest(from: number, to: number): string {
    const sent = JSON.stringify([from === 0 && this.#head(), this.#messages.slice(from, to)]);
    return createHash("sha256").update(sent).digest("hex").slice(0, 16);
  }
}

function markCached(messages: Message[], messageIndex: number, blockIndex: number): void {
  const message = messages[messageIndex];
  const block = message?.content.at(blockIndex);
  if (!message || (block?.type !== "text" && block?.type !== "tool_result")) return;
  messages[messageIndex] = { ...message, content: message.content.with(blockIndex, { ...block, ...CACHED }) };
}
