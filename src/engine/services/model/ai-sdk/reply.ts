import { randomBytes } from "node:crypto";
import type {
  LanguageModelV3FinishReason,
  LanguageModelV3StreamPart,
  LanguageModelV3ToolCall,
  SharedV3ProviderMetadata,
} from "@ai-sdk/provider";
import { headline } from "../../../../protocol/text.ts";
import { isRecord, parseJson, wellFormed } from "../../../base/json.ts";
import { type Block, textOf } from "../messages.ts";
import type { CallOptions, ModelRequest, Reply, StopReason } from "../provider.ts";
import type { ReplyBlock } from "./prompt.ts";
import { wireName } from "./tools.ts";

/** Gemini's. */
const BROKEN_CALLS = ["MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"];
/** The server gave up on the reply: vLLM's and DeepSeek's reasons, and those of some gateways. */
const BROKEN_OFF = /^(abort(ed)?|insufficient_system_resource|cancell?ed|timeout|network_error)$/;
/** Mistral's `model_length`, and Claude's reasons as a gateway passes them on. */
const AT_LIMIT = /^(length|model_length|max_tokens|model_context_window_exceeded)$/i;

/** Text or reasoning as it streams. */
interface Passage {
  type: "passage";
  id: string;
  isThinking: boolean;
  text: string;
  providerMetadata?: SharedV3ProviderMetadata;
}

/** Puts a stream's parts together as pitwall's blocks. */
export class ReplyBuilder {
  streamedBytes = 0;
  /** The output limit has ended the reply, though the stream may go on. */
  isCutOff = false;
  private readonly pieces: (Passage | ReplyBlock)[] = [];
  private hasBrokenCall = false;
  private finish: LanguageModelV3FinishReason = { unified: "other", raw: undefined };

  constructor(
    private readonly request: ModelRequest,
    private readonly onText: CallOptions["onText"],
  ) {}

  /** Throws the error of a part that ends the reply. */
  add(part: LanguageModelV3StreamPart): void {
    switch (part.type) {
      case "text-start":
      case "reasoning-start":
        // Its metadata comes again later, and OpenAI's encrypted reasoning is not final yet.
        this.open(part.id, part.type === "reasoning-start");
        break;
      case "text-delta":
      case "reasoning-delta":
        this.extend(part, part.type === "reasoning-delta", part.delta);
        break;
      case "text-end":
      case "reasoning-end":
        this.extend(part, part.type === "reasoning-end", "");
        break;
      case "tool-input-delta":
        this.streamedBytes += Buffer.byteLength(part.delta);
        break;
      case "tool-call":
        if (!part.providerExecuted) this.addCall(part);
        break;
      case "raw":
        this.isCutOff ||= reachesLimit(part.rawValue);
        break;
      case "finish":
        this.finish = part.finishReason;
        break;
      case "error":
        this.fail(part.error);
        break;
      default:
    }
  }

  /** `kept` rides in the first block. */
  reply(kept: SharedV3ProviderMetadata | undefined): Reply {
    const { raw = "stop" } = this.finish;
    if (BROKEN_OFF.test(raw)) throw new Error(`the server ended its reply with "${raw}"`);
    const blocks = this.pieces.flatMap((piece) => (piece.type === "passage" ? blockOf(piece) : piece));
    // OpenAI refuses reasoning that nothing follows.
    const content = blocks.slice(
      0,
      blocks.findLastIndex(({ type }) => type === "text" || type === "tool_use") + 1,
    );
    const [first] = content;
    if (first && kept) first.providerMetadata = merged(first.providerMetadata, kept);
    const stopReason = this.stopReason(content.some(({ type }) => type === "tool_use"));
    // A filter names its reason. A model that declines says why in its text.
    const refusal = raw === "stop" ? headline(textOf(content), 300) : raw;
    return {
      // As the journal will return it.
      content: JSON.parse(wellFormed(JSON.stringify(content))) as ReplyBlock[],
      stopReason,
      ...(stopReason === "refusal" && refusal && { refusal }),
    };
  }

  private stopReason(hasCalls: boolean): StopReason {
    const { unified, raw = "" } = this.finish;
    if (unified === "content-filter") return "refusal";
    if (unified === "length" || this.isCutOff) return "max_tokens";
    if (this.hasBrokenCall || BROKEN_CALLS.includes(raw)) return "invalid_tool_call";
    // Many servers end whole calls with a plain stop.
    if (hasCalls) return "tool_use";
    if (unified === "tool-calls") return "invalid_tool_call";
    return unified === "stop" || /^(eos|end_turn)/.test(raw) ? "end_turn" : "other";
  }

  private fail(error: unknown): void {
    // The Chat library gives up on a call that never got a name.
    if (error instanceof Error && error.message.includes("'function.name'")) this.hasBrokenCall = true;
    else if (!this.isCutOff) throw error;
  }

  private open(id: string, isThinking: boolean): Passage {
    const passage: Passage = { type: "passage", id, isThinking, text: "" };
    this.pieces.push(passage);
    return passage;
  }

  private extend(
    { id, providerMetadata }: Pick<Passage, "id" | "providerMetadata">,
    isThinking: boolean,
    delta: string,
  ): void {
    const isOfKind = (piece: Passage | ReplyBlock): piece is Passage =>
      piece.type === "passage" && piece.isThinking === isThinking;
    // Some gateways give each event of an item a new id.
    const passage =
      this.pieces.findLast((piece): piece is Passage => isOfKind(piece) && piece.id === id) ??
      this.pieces.findLast(isOfKind) ??
      this.open(id, isThinking);
    passage.text += delta;
    if (providerMetadata) passage.providerMetadata = merged(passage.providerMetadata, providerMetadata);
    this.streamedBytes += Buffer.byteLength(delta);
    if (delta) this.onText?.(delta, isThinking);
  }

  private addCall({ toolCallId, toolName, input: json, providerMetadata }: LanguageModelV3ToolCall): void {
    const name =
      this.request.prompt.tools?.find((tool) => wireName(tool.name) === toolName)?.name ?? toolName;
    // Local servers send nothing for no arguments, and some encode the arguments twice.
    const parsed = parseJson(json.trim() || "{}");
    const input = typeof parsed === "string" ? parseJson(parsed) : parsed;
    this.hasBrokenCall ||= !isRecord(input) || !name;
    // Some number the calls of each reply from the start. Mistral's templates take only ids of nine characters.
    const id = toolCallId && !this.isTaken(toolCallId) ? toolCallId : randomBytes(5).toString("hex").slice(1);
    this.pieces.push({ type: "tool_use", id, name, input: isRecord(input) ? input : {}, providerMetadata });
  }

  private isTaken(id: string): boolean {
    const hasId = (block: Passage | Block): boolean => block.type === "tool_use" && block.id === id;
    const messages = typeof this.request.messages === "string" ? [] : this.request.messages;
    return this.pieces.some(hasId) || messages.some(({ content }) => content.some(hasId));
  }
}

function blockOf({ isThinking, text, providerMetadata }: Passage): ReplyBlock[] {
  if (!isThinking) return text.trim() ? [{ type: "text", text, providerMetadata }] : [];
  if (text) return [{ type: "thinking", thinking: text, providerMetadata }];
  return providerMetadata ? [{ type: "redacted_thinking", providerMetadata }] : [];
}

function merged(
  old: SharedV3ProviderMetadata = {},
  added: SharedV3ProviderMetadata,
): SharedV3ProviderMetadata {
  const entries = Object.entries(added).map(([name, fields]) => [name, { ...old[name], ...fields }] as const);
  return { ...old, ...Object.fromEntries(entries) };
}

function reachesLimit(event: unknown): boolean {
  const choice: unknown = isRecord(event) && Array.isArray(event.choices) ? event.choices[0] : undefined;
  return isRecord(choice) && AT_LIMIT.test(String(choice.finish_reason));
}
