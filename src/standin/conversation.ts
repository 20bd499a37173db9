import { Refusal } from "./errors.ts";
import type { Block, Message } from "./request.ts";
import type { ScriptRequest } from "./script.ts";

/** Consecutive messages of one role, which the service merges. */
interface Turn {
  role: Message["role"];
  path: string;
  blocks: Block[];
}

/** Checks content, tool pairing and the placement of system messages. */
export function checkConversation(messages: Message[]): void {
  messages.forEach(checkContent);
  const turns = mergeTurns(messages);
  const callIds = new Set<string>();
  turns.forEach((turn, index) => {
    const [previous, next] = [turns[index - 1], turns[index + 1]];
    if (turn.role === "assistant") checkCalls(turn, next, callIds);
    if (turn.role === "user") checkResults(turn, previous);
    if (turn.role === "system" && (previous?.role !== "user" || next?.role === "user")) {
      throw new Refusal(
        `${turn.path}: a system message must directly follow a user turn, and may not be followed by one`,
      );
    }
  });
}

/** What a script needs to find its place. */
export function situation(messages: Message[]): Pick<ScriptRequest, "turn" | "opening" | "heard"> {
  const isAssistant = ({ role }: Message): boolean => role === "assistant";
  const unanswered = messages.slice(messages.findLastIndex(isAssistant) + 1);
  return {
    turn: messages.filter(isAssistant).length,
    opening: texts(messages.find(({ role }) => role === "user")?.content ?? []).join("\n"),
    heard: unanswered.flatMap(({ content }) => texts(content)).join("\n"),
  };
}

function texts(blocks: Block[]): string[] {
  return blocks.flatMap((block) => {
    if (block.type === "tool_result") return texts(block.content);
    return block.type === "text" ? [block.text] : [];
  });
}

function mergeTurns(messages: Message[]): Turn[] {
  const turns: Turn[] = [];
  messages.forEach(({ role, content }, index) => {
    const last = turns.at(-1);
    if (last?.role === role) last.blocks.push(...content);
    else turns.push({ role, path: `messages.${index}`, blocks: [...content] });
  });
  return turns;
}

function checkContent({ role, content }: Message, index: number): void {
  if (content.length === 0) throw new Refusal(`messages.${index}: all messages must have non-empty content`);
  content.forEach((block, position) => {
    const path = `messages.${index}.content.${position}`;
    // Models write blank text blocks themselves, and their content must come back whole.
    if (block.type === "text" && role !== "assistant" && block.text.trim() === "") {
      throw new Refusal(`${path}: text content blocks must contain non-whitespace text`);
    }
    if (block.type === "tool_result" && block.status !== undefined && block.is_error !== undefined) {
      throw new Refusal(`${path}: \`status\` and \`is_error\` cannot be sent together`);
    }
  });
}

function checkCalls(turn: Turn, next: Turn | undefined, seen: Set<string>): void {
  const ids = callIdsOf(turn);
  for (const id of ids) {
    if (seen.has(id)) throw new Refusal(`${turn.path}: \`tool_use\` ids must be unique: ${id}`);
    seen.add(id);
  }

  const answered = new Set<string>();
  for (const block of next?.blocks ?? []) {
    if (block.type !== "tool_result") break;
    answered.add(block.tool_use_id);
  }
  const missing = ids.filter((id) => !answered.has(id));
  if (missing.length > 0) {
    throw new Refusal(
      `${turn.path}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${missing.join(", ")}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`,
    );
  }
}

function checkResults(turn: Turn, previous: Turn | undefined): void {
  const open = new Set(callIdsOf(previous));
  for (const block of turn.blocks) {
    if (block.type === "tool_result" && !open.delete(block.tool_use_id)) {
      throw new Refusal(
        `${turn.path}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${block.tool_use_id}. Each \`tool_result\` block must answer its own \`tool_use\` block in the previous message.`,
      );
    }
  }
}

function callIdsOf(turn: Turn | undefined): string[] {
  return turn?.blocks.flatMap((block) => (block.type === "tool_use" ? [block.id] : [])) ?? [];
}
