import type { JournalEvent } from "./events.ts";
import { kindOf } from "./kinds.ts";
import type { Task } from "./state.ts";

// A task's result is the agent's report, followed by what it said after each time that the work was handed back.

/** The final replies that the next one is added to. */
export interface Report {
  replies: { seq: number; text: string }[];
  /** The task has ended as done with it, so an instruction begins a new one. */
  isDelivered: boolean;
}

const NO_REPORT: Report = { replies: [], isDelivered: false };

/** A text of up to this many words is repeated only by all of them. Beyond that, one in four may differ. */
const EXACT_WORDS = 8;

export function reduceReport(task: Task, event: JournalEvent): Partial<Pick<Task, "report" | "result">> {
  const { replies, isDelivered } = task.report ?? NO_REPORT;
  switch (event.type) {
    case "model.replied": {
      if (!event.text) return {};
      const next = withReplies([...(takesTurns(task) ? [] : replies), { seq: event.seq, text: event.text }]);
      // An instruction that crosses a report is a follow-up, as it would be a moment later.
      const isFollowedUp = replies.length === 0 && task.messages.some(({ kind }) => kind === "instruction");
      // What it says along the way shows only until its next reply.
      return event.final && !isFollowedUp ? next : { result: next.result };
    }
    case "plan.finished":
      return withReplies([{ seq: event.seq, text: event.result }]);
    case "task.moved":
      return event.state === "done" ? { report: { replies, isDelivered: true } } : {};
    case "task.instructed":
      return isDelivered || takesTurns(task) ? { report: NO_REPORT } : {};
    case "task.switched":
    case "task.converted":
      return takesTurns(task) ? { report: NO_REPORT } : {};
    case "task.rewound":
      return withReplies(replies.filter(({ seq }) => seq <= event.to));
    default:
      return {};
  }
}

/** Each reply answers the person, and no work is handed back. */
function takesTurns(task: Task): boolean {
  const kind = kindOf(task);
  return kind === "question" || (kind === "pairing" && !task.finishing);
}

function withReplies(replies: Report["replies"]): Pick<Task, "report" | "result"> {
  const result = joinReplies(replies.map(({ text }) => text)) || null;
  return { report: { replies, isDelivered: false }, result };
}

export function joinReplies(replies: string[]): string {
  return distinctReplies(replies).join("\n\n");
}

/** A reply that says an earlier one again takes its place, and is followed by the sentences that it left out. */
export function distinctReplies(replies: string[]): string[] {
  let kept: string[] = [];
  for (const reply of replies) {
    const said = kept.length > 0 ? wordsOf(reply) : new Set<string>();
    const first = kept.findIndex((earlier) => isRepeated(earlier, said));
    const leftOut = kept.map((earlier) => {
      if (!isRepeated(earlier, said)) return earlier;
      return sentencesOf(earlier)
        .filter((sentence) => !isRepeated(sentence, said))
        .join(" ");
    });
    kept = leftOut.toSpliced(first < 0 ? kept.length : first, 0, reply).filter(Boolean);
  }
  return kept;
}

export function sentencesOf(text: string): string[] {
  return text
    .split(/(?<=[.!?])(?<!\b(?:e\.g|i\.e|vs)\.) |\n/)
    .map((sentence) => sentence.trim())
    .filter(Boolean);
}

function isRepeated(text: string, said: Set<string>): boolean {
  const words = [...wordsOf(text)];
  return words.filter((word) => !said.has(word)).length <= Math.max(0, words.length - EXACT_WORDS) / 4;
}

function wordsOf(text: string): Set<string> {
  return new Set(text.toLowerCase().match(/[\p{L}\p{N}]+/gu));
}
