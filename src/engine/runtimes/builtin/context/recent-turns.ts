import type { JournalEvent } from "../../../../protocol/events.ts";
import { type Journal, withoutRewound } from "../../../services/journal/journal.ts";
import { readable } from "../../../services/model/messages.ts";
import { tokensInText } from "../../../services/model/tokens.ts";
import { cutMiddle } from "../../../services/prompts.ts";

const EVENTS_READ = 400;
const SEEN_LENGTH = 800;

/** The sliding window: the last turns as text, in at most `room` tokens. Bulky output is cut to a pointer for `recall`. */
export function recentTurns(journal: Journal, task: string, room: number): string {
  const events = withoutRewound(journal.eventsOf(task, { limit: EVENTS_READ }));
  const lastReply = events.findLastIndex(({ type }) => type === "model.replied");
  // The model has not yet seen the last results, so they get more room than those that it has read.
  const unseen = events.slice(lastReply + 1).filter(({ type }) => type === "tool.finished").length;
  const unseenLength = Math.floor(room / Math.max(1, unseen));

  const quoted: string[] = [];
  for (const [index, event] of [...events.entries()].reverse()) {
    const text = quote(journal, event, index > lastReply ? unseenLength : SEEN_LENGTH);
    if (text === null) continue;
    room -= tokensInText(JSON.stringify(text));
    if (room < 0) break;
    quoted.unshift(text);
  }
  return quoted.join("\n");
}

function quote({ blobs }: Journal, event: JournalEvent, length: number): string | null {
  const cut = (text: string): string =>
    cutMiddle(text.trimEnd(), length, `recall event ${event.seq} for all of it`);
  switch (event.type) {
    case "model.replied":
      return event.text ? `You said: ${cut(event.text)}` : null;
    case "tool.started":
      return `You called ${event.name}: ${event.summary}`;
    case "tool.finished":
      return `Result: ${cut(readable(blobs, event.body))}`;
    default:
      return null;
  }
}
