import { z } from "zod";
import { type JournalEvent, NewEvent } from "../../../protocol/events.ts";
import { damaged, fromNewerRelease } from "./trouble.ts";

export interface Row {
  seq: number;
  at: number;
  data: string;
}

const Typed = z.object({ type: z.string().regex(/^[a-z]+\.[a-z_]+$/) });

/** Null when the row is damaged. Throws for a sound event of a kind that this release does not know. */
export function readEvent({ seq, at, data }: Row, file: string): JournalEvent | null {
  let stored: unknown;
  try {
    stored = JSON.parse(data);
  } catch {
    return null;
  }
  const event = NewEvent.safeParse(stored).data;
  if (event) return { seq, at, ...event };
  const type = Typed.safeParse(stored).data?.type;
  if (type === undefined || NewEvent.options.some(({ shape }) => shape.type.value === type)) return null;
  throw fromNewerRelease(file, `it has an event "${type}"`);
}

export function parseEvent(row: Row, file: string): JournalEvent {
  const event = readEvent(row, file);
  if (!event) throw damaged(file, `event ${row.seq} cannot be read`);
  return event;
}
