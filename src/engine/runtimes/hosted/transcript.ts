// Journals what a hosted agent says and does, in the shape of the built-in loop's turns, so that all readers serve both.
import type { NewEvent } from "../../../protocol/events.ts";
import type { OpenCall } from "../../../protocol/state.ts";
import { shorten } from "../../../protocol/text.ts";
import { NO_BILL } from "../../../protocol/values.ts";
import { cutToFit } from "../../base/fit.ts";
import { type Block, toolResult } from "../../services/model/messages.ts";
import type { BuiltinServices } from "../builtin/state.ts";
import { MAX_RESULT_LENGTH } from "../builtin/tools/tool.ts";
import type { RuntimeContext } from "../runtime.ts";
import type { DescribedCall } from "./describe-call.ts";

const MAX_TEXT_LENGTH = 20_000;
const MAX_KEPT_LENGTH = 200_000;
const MAX_SUMMARY_LENGTH = 500;

export class Transcript {
  /** `asked`: a reply is awaited. `calling`: its calls are under way. `between`: they are over. */
  private phase: "asked" | "calling" | "between" = "between";
  private text = "";
  private thinking = "";
  private sentAt = 0;

  constructor(
    private readonly context: RuntimeContext,
    private readonly services: BuiltinServices,
  ) {}

  get hasWords(): boolean {
    return this.text.trim() !== "";
  }

  get isCalling(): boolean {
    return this.phase === "calling";
  }

  /** The agent asks its model, with the results so far and these messages. */
  request(messages: string[] = []): void {
    const { context } = this;
    this.phase = "asked";
    this.sentAt = this.services.clock.now();
    const blocks = [...(context.session?.unsent ?? []), ...messages];
    context.record({ type: "model.requested", ...context.sessionIds, blocks });
  }

  hear(delta: string, isThinking: boolean): void {
    const kept = isThinking ? "thinking" : "text";
    if (this[kept].length < MAX_KEPT_LENGTH) this[kept] += delta;
    this.services.live.stream(this.context.task.id, delta, isThinking);
  }

  /** The first call of a turn is recorded with the reply's words. */
  call(id: string, { name, input, summary: whole }: DescribedCall): void {
    const { context } = this;
    const summary = shorten(context.mask(whole), MAX_SUMMARY_LENGTH);
    const masked = JSON.stringify(input, (_, value: unknown) =>
      typeof value === "string" ? context.mask(value) : value,
    );
    const block: Block = { type: "tool_use", id, name, input: JSON.parse(masked) };
    if (this.phase !== "calling") return this.reply([block], [{ id, name, summary }], false);
    const body = this.services.journal.blobs.put([block]);
    context.record({ type: "tool.called", ...context.sessionIds, call: id, name, summary, body });
  }

  endTurn(): void {
    this.phase = "between";
  }

  /** The agent's last words in a prompt. */
  close(isFinal: boolean): void {
    this.reply([], [], isFinal);
    this.endTurn();
  }

  /** The prompt has ended without a reply. */
  fail(error: string): void {
    const { context } = this;
    if (this.phase === "asked")
      context.record({ type: "model.failed", ...context.sessionIds, error, usage: null });
    this.services.live.endReply(context.task.id);
    this.endTurn();
  }

  private reply(blocks: Block[], calls: Omit<OpenCall, "answer">[], final: boolean): void {
    const { context, services } = this;
    if (this.phase !== "asked") this.request();
    const [text, thinking] = [context.mask(this.text).trim(), context.mask(this.thinking).trim()];
    this.text = this.thinking = "";
    this.phase = "calling";
    services.live.endReply(context.task.id);
    context.record({
      type: "model.replied",
      ...context.sessionIds,
      body: services.journal.blobs.put([
        ...(thinking ? [{ type: "thinking", thinking }] : []),
        ...(text ? [{ type: "text", text }] : []),
        ...blocks,
      ]),
      text: shorten(text, MAX_TEXT_LENGTH),
      // The gateway bills each request, since a reply does not say which requests made it.
      ...{ calls, final, sentAt: this.sentAt, sentDigest: "", usage: NO_BILL },
    });
  }
}

/** The event with a call's result. Several of a hosted agent's calls may run at once, so it names its call. */
export function callResult(
  context: RuntimeContext,
  { journal }: Pick<BuiltinServices, "journal">,
  { id, name, summary }: OpenCall,
  text: string,
  failed: boolean,
): NewEvent {
  const body = journal.blobs.put(toolResult(id, cutToFit(context.mask(text), MAX_RESULT_LENGTH), failed));
  return { type: "tool.finished", ...context.sessionIds, call: id, failed, body, of: { name, summary } };
}

/** Results for calls that did not come to their end. The agent's own history may not show that, so it is told too. */
export function unfinished(
  context: RuntimeContext,
  services: Pick<BuiltinServices, "journal">,
  calls: OpenCall[],
  why: (call: OpenCall) => string,
): NewEvent[] {
  return calls.flatMap((call) => {
    const what = call.running ? "The call was interrupted, outcome unknown" : "This call was not run";
    const text = `${what}: ${why(call)}`;
    return [callResult(context, services, call, text, true), context.message(`${call.summary}\n\n${text}`)];
  });
}
