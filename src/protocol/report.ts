import type { EventOf, JournalEvent } from "./events.ts";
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

export function reduceReport(task: Task, event: JournalEvent): Partial<Pick<Task, "report" | "result">> {
  const { replies, isDelivered } = task.report ?? NO_REPORT;
  switch (event.type) {
    case "model.replied": {
      if (!event.text) return {};
      const reply = { seq: event.seq, text: wholeText(event) };
      const next = withReplies([...(takesTurns(task) ? [] : replies), reply]);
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
    case "session.restored":
      // A task that takes turns keeps only its latest reply.
      return event.state.final && replies.length === 0
        ? withReplies([{ seq: event.seq, text: event.text }])
        : {};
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

/** Leaves out only what the next or the last reply says word for word. Similar words may mean the opposite. */
export function distinctReplies(replies: string[]): string[] {
  const paragraphs = replies
    .filter((reply, index) => !replies[index + 1]?.startsWith(reply))
    .map((reply) => reply.split("\n\n"));
  return paragraphs
    .map((own, index) => own.filter((paragraph) => !paragraphs[index - 1]?.includes(paragraph)).join("\n\n"))
    .filter(Boolean);
}

/** With its start, if that was cut off and the reply goes on from there. */
export function wholeText({ start, text }: EventOf<"model.replied">): string {
  return start ? joinReplies([start, text]) : text;
}
