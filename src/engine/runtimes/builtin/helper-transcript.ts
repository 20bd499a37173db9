import type { EventOf, NewEvent } from "../../../protocol/events.ts";
import { type Block, blocksIn, type Message, tokensIn, tokensInText } from "../../services/model/messages.ts";
import type { ModelRequest } from "../../services/model/provider.ts";
import type { AgentState } from "./state.ts";

/** A helper's messages. Like a session's, they are only ever read from the journal. */
export class HelperTranscript {
  readonly messages: Message[] = [];
  turns = 0;
  /** The helper has been told to answer now. */
  isLast = false;
  /** When the latest request was sent. */
  sentAt = 0;
  /** The latest reply, how many messages its request had, and when that was sent. */
  reply: EventOf<"helper.replied"> | undefined;
  answered = 0;
  answeredAt = 0;
  private readonly project: Block[];
  /** An estimate for the tools and the system prompt. */
  private readonly fixedTokens: number;
  private seq: number;

  constructor(
    private readonly agent: AgentState,
    private readonly call: string,
  ) {
    const { context, services, transcript } = agent;
    const { system, tools } = transcript.version;
    this.project = blocksIn(services.journal.blobs, transcript.projectPart);
    this.fixedTokens = tokensInText(system + JSON.stringify(tools));
    // Not from the session's start, since some servers give every reply's calls the same ids.
    this.seq =
      context.session?.calls.find(({ id }) => id === call)?.helper?.startSeq ?? services.journal.state.seq;
    this.read();
  }

  /** What a cache holds of the next request: the last one that was answered, or else the agent's prefix. */
  get cachedTokens(): number {
    const { reply } = this;
    return reply ? reply.contextTokens - reply.usage.output : this.fixedTokens + tokensIn(this.project);
  }

  /** The size of a request with these blocks added: what the service counted last time, and an estimate for the rest. */
  tokensWith(added: Block[]): number {
    const { reply, messages, answered } = this;
    const uncounted = messages.slice(reply ? answered + 1 : 0).flatMap(({ content }) => content);
    const opening = messages.length === 0 ? this.project : [];
    return (reply?.contextTokens ?? this.fixedTokens) + tokensIn([...opening, ...uncounted, ...added]);
  }

  request(maxTokens: number): ModelRequest {
    return { ...this.agent.transcript.request(maxTokens, [...this.messages]), cachedMessages: this.answered };
  }

  record(event: Extract<NewEvent, { type: "helper.requested" | "helper.replied" }>): void {
    this.agent.context.record(event);
    this.read();
  }

  private read(): void {
    const { messages } = this;
    const { journal } = this.agent.services;
    for (const event of journal.eventsOf(this.agent.context.task.id, { after: this.seq })) {
      this.seq = event.seq;
      if (!("call" in event && "blocks" in event) || event.call !== this.call) continue;
      const content = event.blocks.flatMap((id) => blocksIn(journal.blobs, id));
      if (event.type === "helper.requested") {
        messages.length = event.keeps;
        if (event.keeps === 0) content.unshift(...this.project);
        if (content.length > 0) messages.push({ role: "user", content });
        [this.isLast, this.sentAt] = [event.isLast, event.at];
      } else {
        [this.reply, this.answered, this.answeredAt] = [event, messages.length, this.sentAt];
        messages.push({ role: "assistant", content });
        this.turns++;
      }
    }
  }
}
