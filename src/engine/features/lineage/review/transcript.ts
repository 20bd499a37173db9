import type { JournalEvent } from "../../../../protocol/events.ts";
import { narrate } from "../../../../protocol/present/narration.ts";
import type { Journal } from "../../../services/journal/journal.ts";
import { blocksIn, logEntryOf } from "../../../services/model/messages.ts";
import { cutMiddle } from "../../../services/prompts.ts";
import type { Row } from "../warehouse/tables.ts";

const PIECE_LENGTHS = { most: 1500, least: 120 };

/** A session as text for its reviewer, with the numbers of its turns. The longer it is, the more each piece is cut. */
export function transcriptOf(
  journal: Journal,
  session: Row<"sessions">,
  maxLength: number,
): { text: string; turns: Set<number> } {
  const pieces: string[] = [];
  const turns = new Set<number>();
  let [turn, isInside] = [0, false];
  for (const event of journal.eventsOf(session.task, { after: 0 })) {
    if (event.type === "session.started") isInside = event.session === session.id;
    if (event.type === "model.replied") turn++;
    if (!isInside) continue;
    if (event.type === "model.replied") turns.add(turn);
    pieces.push(...piecesOf(journal, event, turn));
  }
  const room = Math.min(PIECE_LENGTHS.most, Math.max(PIECE_LENGTHS.least, maxLength / pieces.length));
  const text = pieces.map((piece) => cutMiddle(piece, room, "not shown")).join("\n");
  return { text: cutMiddle(text, maxLength, "not shown"), turns };
}

function piecesOf({ blobs }: Journal, event: JournalEvent, turn: number): string[] {
  if (event.type === "tool.started") return [];
  if (event.type !== "model.replied") {
    const told = narrate(logEntryOf(blobs, event));
    return told ? [`${told.voice}: ${told.text}`] : [];
  }
  const blocks = blocksIn(blobs, event.body);
  // A pruned reply has only its calls' summaries left.
  const calls = event.calls.map(({ id, name, summary }) => {
    const call = blocks.find((block) => block.type === "tool_use" && block.id === id);
    return `call: ${name} ${call?.type === "tool_use" ? JSON.stringify(call.input) : summary}`;
  });
  return [`\n[turn ${turn}] ${event.text}`, ...calls];
}
