import type { EventOf, LogEntry, ReplyDetails } from "../../protocol/events.ts";
import { changeBetween } from "../../protocol/present/diff.ts";
import { callLine, narrate } from "../../protocol/present/narration.ts";
import { plural } from "../../protocol/text.ts";
import { isShown } from "../../protocol/turns.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import { extendLog, loadLogAround, searchLog } from "../connection/panes.ts";
import { hunkRows } from "../render/diff.ts";
import { VOICE_STYLES } from "../render/pane.ts";
import { statusRows } from "../render/status.ts";
import { memoize, memoizeByWidth } from "../state/memo.ts";
import { type Block, isOpen, type ViewState } from "../state/sheet.ts";
import type { TaskSnapshot, View } from "../state/store.ts";
import {
  alignEnds,
  dim,
  lastRows,
  paragraph,
  prefixRows,
  safeLine,
  safeLines,
  styled,
  truncate,
} from "../text/lines.ts";
import { markdownRows } from "../text/markdown.ts";

/** How many rows of a folded piece are shown. */
const FOLDED_ROWS = { failure: 4, edit: 12 };
const NO_LOG: LogEntry[] = [];
const piecesByEntry = new WeakMap<LogEntry, { call?: Started; edits?: Edit[]; pieces: Piece[] }>();

/** A message, thought or tool call. Its rows are cached for each width, folded and unfolded. */
interface Piece {
  entry: LogEntry;
  key: string;
  text: string;
  /** For the person's message: its blob id, to find it in the task's queue. */
  body?: string;
  landmark?: boolean;
  reference?: Block["reference"];
  folded?: (width: number) => string[];
  whole: (width: number) => string[];
}

type Part = Omit<Piece, "entry">;

type Edit = ReplyDetails["edits"][number];

type Started = EventOf<"tool.started">;

export const conversation: View = {
  name: "Conversation",
  follows: true,
  besideTerminal: true,
  load: (_cockpit, loaded) => (width, snapshot, viewState) => {
    const task = snapshot.state.engine.tasks[loaded.id] ?? loaded;
    return conversationBlocks({ ...snapshot, task }, width, viewState);
  },
  paging: {
    loadMore: extendLog,
    loadStart: (cockpit, task) => loadLogAround(cockpit, task, 0),
    async findMatch(cockpit, task, pattern, direction) {
      const found = await searchLog(cockpit, task, direction, (entry) => pattern.test(searchableText(entry)));
      if (found) await loadLogAround(cockpit, task, found.seq);
      return found && keyOfEntry(found);
    },
  },
};

function keyOfEntry(entry: LogEntry): string {
  return callOf(entry) ?? String(entry.seq);
}

/** The call whose piece shows an entry. A helper's question and answer are pieces of their own, around its work. */
function callOf(entry: LogEntry): string | null {
  if (entry.type === "tool.started") return entry.name === "explore" ? null : entry.call;
  return entry.type === "tool.finished" && entry.of?.name !== "explore" ? entry.call : null;
}

function searchableText(entry: LogEntry): string {
  const edits = entry.details?.edits.flatMap(({ before, after }) => [before, after]) ?? [];
  return [narrate(entry)?.text, entry.details?.thinking, ...edits].join("\n");
}

function conversationBlocks(taskSnapshot: TaskSnapshot, width: number, viewState: ViewState): Block[] {
  const { task, live } = taskSnapshot;
  const pieces = piecesOf(live.logs[task.id] ?? NO_LOG).filter(({ entry }) => isShown(task, entry));
  const isQueued = ({ body }: Piece): boolean => task.messages.some((message) => message.body === body);
  const blocks = pieces.filter((piece) => !isQueued(piece)).map((piece) => blockOf(piece, width, viewState));
  if (live.pinned === task.id) return blocks;
  const frame = live.frames[task.id];
  const queued = pieces.filter(isQueued).map(({ entry, key, text }) => ({
    seq: entry.seq,
    key,
    text,
    rows: ["", ...prefixRows(paragraph(text, width - 10), styled("› queued  ", "yellow"))],
  }));
  return [
    ...blocks,
    ...(frame?.text ? [{ key: "streaming", rows: streamingRows(frame, width), text: frame.text }] : []),
    ...queued,
    { key: "status", rows: ["", ...statusRows(taskSnapshot, width)], text: task.reason ?? task.state },
  ];
}

const streamingRows = memoizeByWidth(({ text, thinking }: PaneFrame, width) => [
  "",
  ...(thinking ? thoughtRows(text, width) : markdownRows(text.trim(), width)),
]);

const wholeRows = memoizeByWidth(({ whole }: Piece, width) => whole(width));

const foldedRows = memoizeByWidth(({ whole, folded = whole }: Piece, width) => folded(width));

function blockOf(piece: Piece, width: number, viewState: ViewState): Block {
  const { entry, key, text, landmark, folded, reference } = piece;
  const rows = (folded && !isOpen(viewState, key, text) ? foldedRows : wholeRows)(piece, width);
  return { key, text, rows, landmark, reference, seq: entry.seq, folds: folded !== undefined };
}

/** A tool call, its result and, for an edit, its change become one piece. */
const piecesOf = memoize((log: LogEntry[]): Piece[] => {
  const editsBeside = new Map(
    log.flatMap(({ details }) => details?.edits.map(({ call }) => [call, details.edits] as const) ?? []),
  );
  const started = new Map(
    log.flatMap((entry) => (entry.type === "tool.started" ? [[entry.call, entry]] : [])),
  );
  const finished = new Set(log.flatMap((entry) => (entry.type === "tool.finished" ? entry.call : [])));
  return log.flatMap((entry) => {
    const id = callOf(entry);
    const isCall = id !== null;
    if (isCall && entry.type === "tool.started" && finished.has(id)) return [];
    const [call, edits] = isCall ? [started.get(id), editsBeside.get(id)] : [];
    // Paging back can load the start of a call after its result.
    const last = piecesByEntry.get(entry);
    if (last && last.call === call && last.edits === edits) return last.pieces;
    const own = edits?.filter((one) => one.call === id) ?? [];
    const parts = isCall ? [callPiece(entry, call, own)] : textPieces(entry);
    const pieces = parts.map((part) => ({ ...part, entry }));
    piecesByEntry.set(entry, { call, edits, pieces });
    return pieces;
  });
});

function textPieces(entry: LogEntry): Part[] {
  const key = keyOfEntry(entry);
  const thinking = entry.details?.thinking.trim();
  const thought = thinking ? [thoughtPiece(key, thinking)] : [];
  const narration = narrate(entry);
  const text = narration?.text.trimEnd();
  // "Done" is left out, as the last block shows the task's status.
  if (!narration || !text || (entry.type === "task.moved" && entry.state === "done")) return thought;
  if (narration.voice === "agent")
    return [
      ...thought,
      { key, text, whole: (width) => [...(thinking ? [] : [""]), ...markdownRows(text, width)] },
    ];

  const { mark, styles } = VOICE_STYLES[narration.voice];
  const rows = (words: string, width: number): string[] =>
    prefixRows(paragraph(words, width - mark.length), mark).map((row) => styled(row, ...styles));
  if (narration.voice === "person") {
    const [gap, body] = entry.type === "task.instructed" ? [[""], entry.body] : [[]];
    return [{ key, text, body, landmark: true, whole: (width) => [...gap, ...rows(text, width)] }];
  }
  const [first = "", ...rest] = text.split("\n");
  const folded = (width: number): string[] => [...rows(first, width), ...outputTail(rest.join("\n"), width)];
  return [{ key, text, whole: (width) => rows(text, width), ...(rest.length > 0 && { folded }) }];
}

function thoughtPiece(key: string, text: string): Part {
  const start = (width: number): string => truncate(`Thought: ${safeLine(text.slice(0, 2 * width))}`, width);
  return {
    key: `${key} thinking`,
    text,
    folded: (width) => ["", styled(start(width), "dim", "italic")],
    whole: (width) => ["", ...thoughtRows(text, width)],
  };
}

function thoughtRows(text: string, width: number): string[] {
  return paragraph(text.trim(), width, "dim", "italic");
}

/** The last lines of a command's output, which usually say what went wrong. */
function outputTail(output: string, width: number): string[] {
  const lines = safeLines(output.trimEnd());
  const hidden = lines.length - FOLDED_ROWS.failure;
  const shown = [
    ...(hidden > 0 ? [`… ${plural(hidden, "line")} folded`] : []),
    ...lastRows(lines, FOLDED_ROWS.failure),
  ];
  return shown.map((line) => dim(truncate(`  ${line}`, width)));
}

function callPiece(entry: LogEntry, call: Started | undefined, edits: Edit[]): Part {
  const named = call ?? (entry.type === "tool.finished" ? entry.of : undefined);
  const title = named ? callLine(named) : "a call that did not run";
  const output = entry.content?.trimEnd() ?? "";
  const failed = entry.type === "tool.finished" && entry.failed;
  const changes = failed
    ? []
    : edits.map(({ path, before, after }) => ({ path, lines: changeBetween(before, after) }));
  const change = changes.length > 0 ? changes.flatMap(({ lines }) => lines) : null;
  const [edit] = edits;
  const outcome = failed
    ? styled("✗ failed", "red")
    : output && !change
      ? dim(plural(output.split("\n").length, "line"))
      : "";
  const changeRows = (width: number): string[] =>
    changes.flatMap(({ path, lines }) => [
      ...(changes.length > 1 ? [dim(truncate(`  ${safeLine(path)}`, width))] : []),
      ...prefixRows(hunkRows(lines, path, width - 2).flat(), "  "),
    ]);
  return {
    key: keyOfEntry(entry),
    reference: edit ? { path: edit.path, line: 1 } : placeRead(call),
    text: [title, change?.map(({ sign, text }) => sign + text).join("\n") ?? output].join("\n"),
    folded(width) {
      const head = alignEnds(styled(`▸ ${safeLine(title)}`, "cyan"), outcome, width);
      if (!change) return failed ? [head, ...outputTail(output, width)] : [head];
      const rows = changeRows(width);
      const hidden = rows.length - FOLDED_ROWS.edit;
      return [head, ...(hidden > 1 ? [...rows.slice(0, -hidden), dim(`  … ${hidden} rows folded`)] : rows)];
    },
    whole: (width) => [
      ...prefixRows(paragraph(title, width - 2), "▾ ").map((row) => styled(row, "cyan")),
      ...(change ? changeRows(width) : output ? prefixRows(paragraph(output, width - 2), "  ").map(dim) : []),
    ],
  };
}

/** Where a `read` call began. */
function placeRead(call: Started | undefined): Block["reference"] {
  const [, path, line = 1] =
    /^read (.+?)(?:, offset (\d+))?(?:, limit \d+)?$/.exec(call?.summary ?? "") ?? [];
  return call?.name === "read" && path ? { path, line: Number(line) } : undefined;
}
