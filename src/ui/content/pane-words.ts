import type { LogEntry } from "../../protocol/events.ts";
import { type Narration, narrate } from "../../protocol/present/narration.ts";
import type { Task } from "../../protocol/state.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import type { Subject } from "../store.ts";
import { fit, hang, lastRows, paragraph, safeLine } from "../text/lines.ts";
import { markdownRows } from "../text/markdown.ts";
import { type Style, styled } from "../text/style.ts";
import { remembered } from "./memo.ts";

export const VOICES: Record<Narration["voice"], { mark: string; styles: Style[] }> = {
  person: { mark: "› ", styles: ["bold"] },
  agent: { mark: "", styles: [] },
  call: { mark: "▸ ", styles: ["cyan"] },
  output: { mark: "  ", styles: ["dim"] },
  engine: { mark: "· ", styles: ["dim"] },
  error: { mark: "! ", styles: ["red"] },
};

/** What people and agents say, in full, and the rest in a row each. The pane has its own places for output and state. */
const entryRows = remembered((entry: LogEntry, width): string[] => {
  const narration = narrate(entry);
  if (!narration?.text.trim() || narration.voice === "output" || entry.type === "task.moved") return [];
  const { mark, styles } = VOICES[narration.voice];
  const text = narration.text.trim();
  const spoken = narration.voice === "person" || narration.voice === "agent";
  const room = width - mark.length;
  const rows = spoken
    ? denseRows(text, narration.voice === "agent", room)
    : [fit(safeLine(text.split("\n", 1).join("")), room)];
  return hang(rows, mark).map((row) => styled(row, ...styles));
});

/** A pane has no rows to spare for the gaps between paragraphs. */
function denseRows(text: string, isMarkdown: boolean, width: number): string[] {
  return (isMarkdown ? markdownRows : paragraph)(text, width).filter(Boolean);
}

const streamingRows = remembered(({ text, thinking }: PaneFrame, width) => {
  const rows = denseRows(text.trim(), false, width);
  return thinking ? rows.map((row) => styled(row, "dim", "italic")) : rows;
});

const resultRows = remembered(({ result }: Task, width) =>
  result ? denseRows(result.trim(), true, width) : [],
);

/** The end of the conversation, down to the words that have not reached the log yet. */
export function lastWords({ task, live }: Subject, width: number, room: number): string[] {
  const frame = live.frames[task.id];
  const log = live.logs[task.id] ?? [];
  let rows = frame?.text ? streamingRows(frame, width) : log.length === 0 ? resultRows(task, width) : [];
  for (let index = log.length - 1; rows.length < room; index--) {
    const entry = log[index];
    if (!entry) break;
    rows = [...entryRows(entry, width), ...rows];
  }
  return lastRows(rows, room);
}

/** In a row or two: the end of a reply that is streaming in, or the start of a finished one. */
export function glimpse({ task, live }: Subject, width: number, room: number): string[] {
  const frame = live.frames[task.id];
  if (frame?.text) return lastRows(streamingRows(frame, width), room);
  const rows = resultRows(task, width);
  return rows
    .slice(0, room)
    .map((row, index) => (index === room - 1 && rows.length > room ? fit(`${row.trimEnd()}…`, width) : row));
}
