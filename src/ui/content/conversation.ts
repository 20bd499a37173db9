import type { EventOf, LogEntry, ReplyDetails } from "../../protocol/events.ts";
import { narrate } from "../../protocol/present/narration.ts";
import { plural } from "../../protocol/text.ts";
import type { PaneFrame } from "../../protocol/wire.ts";
import { type Block, type Reader, isOpen } from "../sheets/sheet.ts";
import type { Subject } from "../store.ts";
import { fit, hang, lastRows, paragraph, safeLine, safeLines, spread } from "../text/lines.ts";
import { markdownRows } from "../text/markdown.ts";
import { dim, styled } from "../text/style.ts";
import { changeBetween, hunkRows } from "./diff.ts";
import { perObject, remembered } from "./memo.ts";
import { VOICES } from "./pane-words.ts";
import { standingRows } from "./standing.ts";

/** What shows of something folded. */
const FOLDED_ROWS = { failure: 4, edit: 12 };

/** A piece of the conversation. Its rows are made once for each width and way of folding. */
interface Piece {
  key: string;
  text: string;
  /** For the person's message: the blob by which the task's queue knows it. */
  body?: string;
  landmark?: boolean;
  folded?: (width: number) => string[];
  whole: (width: number) => string[];
}

type Edit = ReplyDetails["edits"][number];
type Started = EventOf<"tool.started">;

export function keyOfEntry(entry: LogEntry): string {
  return entry.type === "tool.started" || entry.type === "tool.finished" ? entry.call : String(entry.seq);
}

export function searchableText(entry: LogEntry): string {
  const edits = entry.details?.edits.flatMap(({ before, after }) => [before, after]) ?? [];
  return [narrate(entry)?.text, entry.details?.thinking, ...edits].join("\n");
}

export function conversationBlocks(subject: Subject, width: number, reader: Reader): Block[] {
  const { task, live } = subject;
  const pieces = piecesOf(live.logs[task.id] ?? NO_LOG);
  const isQueued = ({ body }: Piece): boolean => task.news.some((news) => news.body === body);
  const blocks = pieces.filter((piece) => !isQueued(piece)).map((piece) => blockOf(piece, width, reader));
  if (live.pinned === task.id) return blocks;
  const frame = live.frames[task.id];
  const queued = pieces.filter(isQueued).map(({ key, text }) => ({
    key,
    text,
    rows: ["", ...hang(paragraph(text, width - 10), styled("› queued  ", "yellow"))],
  }));
  return [
    ...blocks,
    ...(frame?.text ? [{ key: "streaming", rows: streamingRows(frame, width), text: frame.text }] : []),
    ...queued,
    { key: "standing", rows: ["", ...standingRows(subject, width)], text: task.reason ?? task.state },
  ];
}

const NO_LOG: LogEntry[] = [];

const streamingRows = remembered(({ text, thinking }: PaneFrame, width) => [
  "",
  ...(thinking ? thoughtRows(text, width) : markdownRows(text.trim(), width)),
]);

const wholeRows = remembered(({ whole }: Piece, width) => whole(width));
const foldedRows = remembered(({ whole, folded = whole }: Piece, width) => folded(width));

function blockOf(piece: Piece, width: number, reader: Reader): Block {
  const { key, text, landmark, folded } = piece;
  const rows = (folded && !isOpen(reader, key, text) ? foldedRows : wholeRows)(piece, width);
  return { key, text, rows, landmark, folds: folded !== undefined };
}

/** A call is one piece with its result, and for an edit with the change that its reply asked for. */
const piecesOf = perObject((log: LogEntry[]): Piece[] => {
  const edits = new Map(log.flatMap(({ details }) => details?.edits ?? []).map((edit) => [edit.call, edit]));
  const started = new Map(
    log.flatMap((entry) => (entry.type === "tool.started" ? [[entry.call, entry]] : [])),
  );
  const finished = new Set(log.flatMap((entry) => (entry.type === "tool.finished" ? entry.call : [])));
  return log.flatMap((entry) => {
    if (entry.type === "tool.started" && finished.has(entry.call)) return [];
    const isCall = entry.type === "tool.started" || entry.type === "tool.finished";
    const [call, edit] = isCall ? [started.get(entry.call), edits.get(entry.call)] : [];
    // The start of a call may come into the loaded stretch after its result did.
    const last = known.get(entry);
    if (last && last.call === call && last.edit === edit) return last.pieces;
    const pieces = isCall ? [callPiece(entry, call, edit)] : spokenPieces(entry);
    known.set(entry, { call, edit, pieces });
    return pieces;
  });
});

const known = new WeakMap<LogEntry, { call?: Started; edit?: Edit; pieces: Piece[] }>();

function spokenPieces(entry: LogEntry): Piece[] {
  const key = keyOfEntry(entry);
  const thinking = entry.details?.thinking.trim();
  const thought: Piece[] = thinking
    ? [
        {
          key: `${key} thinking`,
          text: thinking,
          folded: (width) => [
            "",
            styled(fit(`Thought: ${safeLine(thinking.slice(0, 2 * width))}`, width), "dim", "italic"),
          ],
          whole: (width) => ["", ...thoughtRows(thinking, width)],
        },
      ]
    : [];
  const narration = narrate(entry);
  const text = narration?.text.trimEnd();
  // How the task stands now is the conversation's last block.
  if (!narration || !text || (entry.type === "task.moved" && entry.state === "done")) return thought;
  if (narration.voice === "agent")
    return [
      ...thought,
      { key, text, whole: (width) => [...(thinking ? [] : [""]), ...markdownRows(text, width)] },
    ];

  const { mark, styles } = VOICES[narration.voice];
  const rows = (words: string, width: number): string[] =>
    hang(paragraph(words, width - mark.length), mark).map((row) => styled(row, ...styles));
  if (narration.voice === "person") {
    const [gap, body] = entry.type === "task.instructed" ? [[""], entry.body] : [[]];
    return [{ key, text, body, landmark: true, whole: (width) => [...gap, ...rows(text, width)] }];
  }
  const [first = "", ...rest] = text.split("\n");
  const folded = (width: number): string[] => [...rows(first, width), ...ending(rest.join("\n"), width)];
  return [{ key, text, whole: (width) => rows(text, width), ...(rest.length > 0 && { folded }) }];
}

function thoughtRows(text: string, width: number): string[] {
  return paragraph(text.trim(), width).map((row) => styled(row, "dim", "italic"));
}

/** The verdict of a command is at its end. */
function ending(output: string, width: number): string[] {
  const lines = safeLines(output.trimEnd());
  const hidden = lines.length - FOLDED_ROWS.failure;
  const shown = [
    ...(hidden > 0 ? [`… ${plural(hidden, "line")} folded`] : []),
    ...lastRows(lines, FOLDED_ROWS.failure),
  ];
  return shown.map((line) => dim(fit(`  ${line}`, width)));
}

function callPiece(entry: LogEntry, call: Started | undefined, edit: Edit | undefined): Piece {
  const title = (call && narrate(call)?.text) ?? "a call that did not run";
  const output = entry.content?.trimEnd() ?? "";
  const failed = entry.type === "tool.finished" && entry.failed;
  const change = edit && !failed ? changeBetween(edit.before, edit.after) : null;
  const outcome = failed
    ? styled("✗ failed", "red")
    : output && !change
      ? dim(plural(output.split("\n").length, "line"))
      : "";
  const changeRows = (width: number): string[] =>
    hang(hunkRows(change ?? [], edit?.path ?? "", width - 2).flat(), "  ");
  return {
    key: keyOfEntry(entry),
    text: [title, change?.map(({ sign, text }) => sign + text).join("\n") ?? output].join("\n"),
    folded(width) {
      const head = spread(styled(`▸ ${safeLine(title)}`, "cyan"), outcome, width);
      if (!change) return failed ? [head, ...ending(output, width)] : [head];
      const rows = changeRows(width);
      const hidden = rows.length - FOLDED_ROWS.edit;
      return [head, ...(hidden > 1 ? [...rows.slice(0, -hidden), dim(`  … ${hidden} rows folded`)] : rows)];
    },
    whole: (width) => [
      ...hang(paragraph(title, width - 2), "▾ ").map((row) => styled(row, "cyan")),
      ...(change ? changeRows(width) : output ? hang(paragraph(output, width - 2), "  ").map(dim) : []),
    ],
  };
}
