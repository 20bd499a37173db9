import stringWidth from "string-width";
import { printable } from "../../protocol/text.ts";
import { SGR } from "./style.ts";

const TAB_STOP = 4;
/** Common characters that stand alone and take one cell, or two. Measuring anything else is a hundred times slower. */
const ONE_CELL =
  " -~\u00b7\u00c0-\u024f\u0391-\u03c9\u0400-\u0482\u2010-\u2027\u2190-\u21ff\u2500-\u25fc\u2713\u2717\u203a\u2298\u22ee";
const TWO_CELLS = "\u3001-\u3029\u3041-\u3096\u30a1-\u30ff\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff60";
const NARROW = new RegExp(`^[${ONE_CELL}]*$`);
const COMMON = new RegExp(`^[${ONE_CELL}${TWO_CELLS}]*$`);
const WIDE = new RegExp(`[${TWO_CELLS}]`, "g");
/** Terminals disagree on the width of joined and tinted emoji, but not on that of their parts. */
const EMOJI_GLUE = /\u200d|\ufe0f|\p{Emoji_Modifier}/gu;

const PLAIN_ROW = /^(?:[ -~]|\x1b\[[\d;]*m)*$/;

const segmenter = new Intl.Segmenter();

export function graphemes(text: string): string[] {
  return COMMON.test(text) ? text.split("") : Array.from(segmenter.segment(text), ({ segment }) => segment);
}

export function widthOf(row: string): number {
  const text = row.replace(SGR, "");
  if (NARROW.test(text)) return text.length;
  return COMMON.test(text) ? text.length + (text.match(WIDE)?.length ?? 0) : stringWidth(text);
}

/** The lines of a text from a task, a model, a file or a command, safe to paint. */
export function safeLines(text: string): string[] {
  return printable(text.replaceAll("\r\n", "\n")).replace(EMOJI_GLUE, "").split("\n").map(expandTabs);
}

export function safeLine(text: string): string {
  return /^[ -~]*$/.test(text) ? text : safeLines(text).join(" ");
}

/** A row of a task's terminal keeps its colour codes, and no other. */
export function safeTerminalRow(row: string): string {
  if (PLAIN_ROW.test(row)) return row;
  return row
    .split(SGR)
    .map((part, index) => (index % 2 === 0 ? safeLine(part) : `\x1b[${part}m`))
    .join("");
}

export function expandTabs(line: string): string {
  return line
    .split("\t")
    .reduce((before, after) => before + " ".repeat(TAB_STOP - (widthOf(before) % TAB_STOP)) + after);
}

/** Breaks an unstyled line into rows, after a space where there is one. The rows add up to the line. */
export function wrap(line: string, width: number): string[] {
  if (widthOf(line) <= width) return [line];
  const measure = NARROW.test(line) ? (text: string): number => text.length : widthOf;
  const rows: string[] = [];
  let row = "";
  let used = 0;
  for (const word of line.split(/(?<= )/)) {
    const pieces = measure(word) > width ? graphemes(word) : [word];
    for (const piece of pieces) {
      const cells = measure(piece);
      if (used > 0 && used + cells > width) {
        rows.push(row);
        [row, used] = ["", 0];
      }
      row += piece;
      used += cells;
    }
  }
  return [...rows, row];
}

/** Foreign text as safe rows of at most `width` cells. */
export function paragraph(text: string, width: number): string[] {
  return safeLines(text).flatMap((line) => wrap(line, width));
}

/** Cuts a row, styled or not, to `width` cells. Its colour codes all stay, so each style still ends. */
export function clip(row: string, width: number): string {
  if (widthOf(row) <= width) return row;
  let room = Math.max(0, width);
  function fitting(text: string): string {
    let kept = NARROW.test(text) ? text.slice(0, room) : "";
    if (kept === "") {
      for (const { segment } of segmenter.segment(text)) {
        if (widthOf(kept + segment) > room) break;
        kept += segment;
      }
    }
    room = kept === text ? room - widthOf(kept) : 0;
    return kept;
  }
  return row
    .split(SGR)
    .map((part, index) => (index % 2 === 1 ? `\x1b[${part}m` : room > 0 ? fitting(part) : ""))
    .join("");
}

/** Like `clip`, and marks the cut. */
export function fit(row: string, width: number): string {
  return widthOf(row) <= width ? row : `${clip(row, width - 1)}…`;
}

/** One row with `left` and `right` at its ends. `left` gives way. */
export function spread(left: string, right: string, width: number): string {
  if (right === "") return fit(left, width);
  const start = fit(left, width - widthOf(right) - 1);
  return start + " ".repeat(Math.max(1, width - widthOf(start) - widthOf(right))) + right;
}

/** Puts `first` before the first row, and `rest` before the others. */
export function hang(rows: string[], first: string, rest = " ".repeat(widthOf(first))): string[] {
  return rows.map((row, index) => (index === 0 ? first : rest) + row);
}

/** A row made exactly `width` cells wide. */
export function padded(row: string, width: number): string {
  const fitted = fit(row, width);
  return fitted + " ".repeat(Math.max(0, width - widthOf(fitted)));
}

export function lastRows(rows: string[], count: number): string[] {
  return rows.slice(Math.max(0, rows.length - count));
}
