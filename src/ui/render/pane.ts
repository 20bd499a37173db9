import { attemptViews } from "../../protocol/attempts.ts";
import type { LogEntry } from "../../protocol/events.ts";
import { isRacing, kindOf } from "../../protocol/kinds.ts";
import { isCoordinating, subtaskViews } from "../../protocol/plan.ts";
import { rankingLines } from "../../protocol/present/attempts.ts";
import { narrate, type Narration } from "../../protocol/present/narration.ts";
import { executionOf, isFinished, type Task } from "../../protocol/state.ts";
import { isUndone } from "../../protocol/turns.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import { memoizeByWidth } from "../state/memo.ts";
import type { TaskSnapshot } from "../state/store.ts";
import type { Rect } from "../terminal/layout.ts";
import {
  dim,
  lastRows,
  paragraph,
  prefixRows,
  safeLine,
  type Style,
  styled,
  truncate,
  unstyled,
} from "../text/lines.ts";
import { markdownRows } from "../text/markdown.ts";
import { attemptRows } from "./attempts.ts";
import { statusRows, subtaskMark } from "./status.ts";

/** A pane that is narrower or lower than this shows only the terminal's latest command. */
const SMALL_PANE = { width: 60, height: 14 };
/** An idle terminal ends with it, and it is not worth a pane's only row. */
const PROMPT_ROW = /^\S+ \$ *$/;
const COMMAND_ROW = /^\S+ \$ \S/;
/** The status row says these while they hold. */
const IN_STATUS = new Set<LogEntry["type"]>(["task.moved", "setup.started"]);

export const VOICE_STYLES: Record<Narration["voice"], { mark: string; styles: Style[] }> = {
  person: { mark: "› ", styles: ["bold"] },
  agent: { mark: "", styles: [] },
  call: { mark: "▸ ", styles: ["cyan"] },
  output: { mark: "  ", styles: ["dim"] },
  engine: { mark: "· ", styles: ["dim"] },
  error: { mark: "! ", styles: ["red"] },
};

/** The task's status, the end of its conversation, and its terminal if it has a sandbox. */
export function paneRows(taskSnapshot: TaskSnapshot, { width, height }: Rect): string[] {
  const { task } = taskSnapshot;
  const isLow = height < SMALL_PANE.height;
  const full = statusRows(taskSnapshot, width);
  // A done task's result matters more than the name of its branch.
  const isCrowded = isLow && task.state === "done" && full.length + resultRows(task, width).length > height;
  const status = (isCrowded ? statusRows(taskSnapshot, width, false) : full).slice(
    0,
    Math.max(1, height - 1),
  );
  const room = height - status.length;
  if (isRacing(task)) return [...status, ...raceRows(taskSnapshot, width, room)];
  if (isCoordinating(task) || (task.plan && task.state === "done"))
    return [...status, ...planRows(taskSnapshot, width, room)];
  // In a small pane, the end of a done task's conversation would hold little but the check.
  if (task.state === "done" && room < 8) return [...status, ...previewRows(taskSnapshot, width, room)];
  // A program's own interface holds the conversation too.
  const own = kindOf(task) === "terminal" ? screenOf(taskSnapshot) : null;
  if (own) return [...status, ...lastRows(own, room)];
  const isSmall = isLow || width < SMALL_PANE.width;
  const screen = (isSmall ? latestCommand : screenOf)(taskSnapshot);
  if (!screen || (room < 2 && PROMPT_ROW.test(unstyled(screen.at(-1) ?? ""))))
    return [...status, ...conversationTail(taskSnapshot, width, room)];

  // On the person's turn, the reply matters more than the terminal.
  const wordRoom = room < 2 ? 0 : Math.max(1, Math.round(room * (task.waitsFor === "turn" ? 0.7 : 0.35)));
  const words = (wordRoom >= 3 ? conversationTail : previewRows)(taskSnapshot, width, wordRoom);
  const rule = room >= 4 ? [dim("┄".repeat(width))] : [];
  const padding = Array<string>(wordRoom - words.length).fill("");
  return [...status, ...words, ...padding, ...rule, ...lastRows(screen, room - wordRoom - rule.length)];
}

/** The task's terminal without its trailing blank rows. Null without a running sandbox. */
export function screenOf({ task, live }: TaskSnapshot): string[] | null {
  const screen = isFinished(task.state) ? null : live.frames[task.id]?.screen;
  return screen ? screen.slice(0, screen.findLastIndex((row) => unstyled(row).trim() !== "") + 1) : null;
}

/** The terminal from its latest command on. Null while that is the set-up, which the status names in one row. */
function latestCommand(taskSnapshot: TaskSnapshot): string[] | null {
  const { state, task, live } = taskSnapshot;
  const screen = screenOf(taskSnapshot);
  if (!screen) return null;
  const latest = live.logs[task.id]?.findLast(
    (entry) =>
      entry.type === "setup.started" || (entry.type === "tool.started" && /^(bash|test)$/.test(entry.name)),
  );
  const isSetUp = latest ? latest.type === "setup.started" : Boolean(task.binding.setup);
  if (isSetUp && !live.frames[task.id]?.waiting && !executionOf(state.engine, task)?.attached) return null;
  const start = screen.findLastIndex((row) => row.includes("$") && COMMAND_ROW.test(unstyled(row)));
  return screen.slice(Math.max(0, start));
}

/** The end of the conversation, including the reply that is streaming in. */
function conversationTail({ task, live }: TaskSnapshot, width: number, room: number): string[] {
  const frame = live.frames[task.id];
  const log = live.logs[task.id] ?? [];
  let rows = frame?.text ? streamingRows(frame, width) : log.length === 0 ? resultRows(task, width) : [];
  for (let index = log.length - 1; rows.length < room; index--) {
    const entry = log[index];
    if (!entry) break;
    if (!isUndone(task, entry)) rows = [...entryRows(entry, width), ...rows];
  }
  return lastRows(rows, room);
}

/** For a row or two: the end of a streaming reply, or the start of the result. */
function previewRows({ task, live }: TaskSnapshot, width: number, room: number): string[] {
  const frame = live.frames[task.id];
  if (frame?.text) return lastRows(streamingRows(frame, width), room);
  const rows = resultRows(task, width);
  return rows
    .slice(0, room)
    .map((row, index) =>
      index === room - 1 && rows.length > room ? truncate(`${row.trimEnd()}…`, width) : row,
    );
}

/** The table, with its heading and its verdict where there is room. */
function raceRows({ state: { engine }, task }: TaskSnapshot, width: number, room: number): string[] {
  const attempts = attemptViews(engine, task);
  const table = attemptRows(attempts, width).slice(room > attempts.length ? 0 : 1);
  return [...table, ...rankingLines(attempts).flatMap((line) => paragraph(line, width))].slice(0, room);
}

/** One row for each subtask. If not all fit, the done ones at the start are left out. */
function planRows({ state: { engine }, task }: TaskSnapshot, width: number, room: number): string[] {
  const all = subtaskViews(engine, task);
  const firstOpen = all.findIndex(({ state }) => state !== "done");
  const from = Math.max(0, Math.min(firstOpen, all.length - room));
  return all
    .slice(from, from + room)
    .map(({ state, id, title }) =>
      truncate(`${subtaskMark(state)} ${safeLine(id)} ${dim(safeLine(title))}`, width),
    );
}

/** The person's and the agent's words in full, and other entries in one row. Output is shown elsewhere. */
const entryRows = memoizeByWidth((entry: LogEntry, width): string[] => {
  const narration = narrate(entry);
  if (!narration?.text.trim() || narration.voice === "output" || IN_STATUS.has(entry.type)) return [];
  const { mark, styles } = VOICE_STYLES[narration.voice];
  const text = narration.text.trim();
  const spoken = narration.voice === "person" || narration.voice === "agent";
  const room = width - mark.length;
  const rows = spoken
    ? denseRows(text, narration.voice === "agent", room)
    : [truncate(safeLine(text.split("\n", 1).join("")), room)];
  return prefixRows(rows, mark).map((row) => styled(row, ...styles));
});

/** Without blank rows, to save space. */
function denseRows(text: string, isMarkdown: boolean, width: number): string[] {
  return (isMarkdown ? markdownRows : paragraph)(text, width).filter(Boolean);
}

const streamingRows = memoizeByWidth(({ text, thinking }: PaneFrame, width) => {
  const rows = denseRows(text.trim(), false, width);
  return thinking ? rows.map((row) => styled(row, "dim", "italic")) : rows;
});

const resultRows = memoizeByWidth(({ result }: Task, width) =>
  result ? denseRows(result.trim(), true, width) : [],
);
