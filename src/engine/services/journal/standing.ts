import type { JournalEvent } from "../../../protocol/events.ts";

/** A task's events without those that a rewind has taken back. */
export function standingEvents(events: JournalEvent[]): JournalEvent[] {
  let limit = Infinity;
  const standing = events.toReversed().filter((event) => {
    if (event.seq > limit) return false;
    if (event.type === "task.rewound") limit = event.to;
    return true;
  });
  return standing.reverse();
}
