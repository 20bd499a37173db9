import type { EventOf, JournalEvent } from "./events.ts";
import { kindOf } from "./kinds.ts";
import type { Task } from "./state.ts";
import type { Binding } from "./values.ts";

// A turn is one reply of the agent's, with the results of its calls. A rewind or a fork goes to the end of one.

export interface Turn {
  /** Counted through all of the task's replies, as in `pitwall why`, so a rewind leaves a gap. 0 is the start. */
  number: number;
  /** The event of its reply. */
  seq: number;
  at: string;
  /** The start of the reply's words, or else of its calls. */
  summary: string;
  /** How the files are now against then. `merged`: they hold a merge or changes of the person's, which a rewind must not undo. */
  files: "same" | "changed" | "merged";
  /** The person's messages that the agent had not read by then, up to the next turn. */
  messages: { seq: number; text: string }[];
}

/** What the person gave the agent. It outlasts a rewind that does not take it back. */
export function isFromPerson({ type }: JournalEvent): boolean {
  return ["task.instructed", "image.attached", "addresses.typed", "approval.answered"].includes(type);
}

/** Whether one of the task's events is no longer part of its conversation, so that its agent must not see it. */
export function isUndone({ rewinds, takenBack }: Task, event: JournalEvent): boolean {
  if (isFromPerson(event)) return takenBack?.includes(event.seq) ?? false;
  return rewinds?.some(({ to, seq }) => event.seq > to && event.seq < seq) ?? false;
}

/** Whether a conversation still shows the event. What happened outside it does, also after a rewind. */
export function isShown(task: Task, event: JournalEvent): boolean {
  return !isUndone(task, event) || /^(land|undo|push|pull|incoming)\./.test(event.type);
}

/** The turn to go back to, to be before the person's last message. */
export function beforeLastMessage(turns: Turn[]): Turn | undefined {
  return turns.findLast(({ messages }) => messages.length > 0);
}

/** The work of a plan is spread over several conversations. */
export function canFork(task: Task): boolean {
  return ["question", "pairing", "hands-off"].includes(kindOf(task));
}

export function turnName(number: number): string {
  return number === 0 ? "the start" : `turn ${number}`;
}

/** The tool calls that an event makes. A hosted agent's reply has only its first, and the others follow one by one. */
export function callsIn(event: JournalEvent): EventOf<"model.replied">["calls"] {
  if (event.type === "tool.called") return [{ id: event.call, name: event.name, summary: event.summary }];
  return event.type === "model.replied" ? event.calls : [];
}

/** What the task ran with at event `seq`, of those that these events give it. */
export function bindingAt(events: JournalEvent[], seq: number): Binding | undefined {
  return events
    .filter((event) => event.type === "task.created" || event.type === "task.bound")
    .findLast((event) => event.seq < seq)?.binding;
}
