import stringWidth from "string-width";
import { printable } from "../../protocol/text.ts";

// Styling, escaping, measuring and wrapping. A line is unwrapped text, and a row is one row of the screen.

/** The terminal's own colours, so that the cockpit follows its theme. */
const CODES = {
  bold: [1, 22],
  dim: [2, 22],
  italic: [3, 23],
  underline: [4, 24],
  inverse: [7, 27],
  strike: [9, 29],
  red: [31, 39],
  green: [32, 39],
  yellow: [33, 39],
  blue: [34, 39],
  magenta: [35, 39],
  cyan: [36, 39],
} as const;

/** Matches a colour or attribute code, and captures its parameters. */
export const SGR = /\x1b\[([\d;:]*)m/g;
const TAB_STOP = 4;

/** Common characters of one cell, and of two. Measuring any other is a hundred times slower. */
const ONE_CELL =
  " -~\u00b7\u00c0-\u024f\u0391-\u03c9\u0400-\u0482\u2010-\u2027\u2190-\u21ff\u2500-\u25fc\u2713\u2717\u203a\u2298\u22ee";

const TWO_CELLS = "\u3001-\u3029\u3041-\u3096\u30a1-\u30ff\u4e00-\u9fff\uac00-\ud7a3\uff01-\uff60";
const NARROW = new RegExp(`^[${ONE_CELL}]*$`);
const COMMON = new RegExp(`^[${ONE_CELL}${TWO_CELLS}]*$`);
/** Each of these characters is a grapheme by itself. */
const UNJOINED = new RegExp(`^[${ONE_CELL}${TWO_CELLS}\x1b]*$`);
const WIDE = new RegExp(`[${TWO_CELLS}]`, "g");
/** Removed, because terminals disagree on the width of joined and tinted emoji. */
const EMOJI_JOINERS = /\u200d|\ufe0f|\p{Emoji_Modifier}/gu;
const PLAIN_ROW = /^(?:[ -~]|\x1b\[[\d;]*m)*$/;
const INVISIBLE = /[\p{Default_Ignorable_Code_Point}\p{Emoji_Modifier}\u2800]|[^\P{Zs} ]/gu;

/** Letters that look like Latin ones. */
const HOMOGLYPHS =
  /[\p{sc=Cyrillic}\p{sc=Greek}\p{sc=Armenian}\p{sc=Cherokee}\p{sc=Lisu}\u0131\u01c0-\u01c3\u0237\u0250-\u02ff\u1d00-\u1d7f]/gu;

/** Look-alikes of the dashes, quotes, slashes and dots that a shell reads, and combining marks. */
const CONFUSABLE_SIGNS = /[\p{P}\p{Sm}\p{Sk}\p{Mn}\u2500-\u257f]/u;

/** Made at first use, since the first use of `Intl` in a process takes 10 ms. */
let segmenter: Intl.Segmenter | undefined;

export type Style = keyof typeof CODES;

export type Colour = Extract<Style, "red" | "green" | "yellow" | "blue" | "magenta" | "cyan">;

export function styled(text: string, ...styles: Style[]): string {
  return styles.reduce((inner, style) => `\x1b[${CODES[style][0]}m${inner}\x1b[${CODES[style][1]}m`, text);
}

export function unstyled(row: string): string {
  return row.replace(SGR, "");
}

export function dim(text: string): string {
  return styled(text, "dim");
}

/** As `Intl.Segmenter` does it, and quickly for common characters. */
export function segment(text: string): Iterable<{ segment: string; index: number }> {
  if (UNJOINED.test(text)) return text.split("").map((segment, index) => ({ segment, index }));
  return (segmenter ??= new Intl.Segmenter()).segment(text);
}

export function graphemes(text: string): string[] {
  return COMMON.test(text) ? text.split("") : Array.from(segment(text), (part) => part.segment);
}

export function widthOf(row: string): number {
  const text = row.replace(SGR, "");
  if (NARROW.test(text)) return text.length;
  return COMMON.test(text) ? text.length + (text.match(WIDE)?.length ?? 0) : stringWidth(text);
}

/** Splits untrusted text into lines, with its control characters escaped. */
export function safeLines(text: string): string[] {
  return printable(text.replaceAll("\r\n", "\n")).replace(EMOJI_JOINERS, "").split("\n").map(expandTabs);
}

export function safeLine(text: string): string {
  return /^[ -~]*$/.test(text) ? text : safeLines(text).join(" ");
}

/** Keeps the colour codes in a row of a task's terminal, and escapes all other codes. */
export function safeTerminalRow(row: string): string {
  if (PLAIN_ROW.test(row)) return row;
  return row
    .split(SGR)
    .map((part, index) => (index % 2 === 0 ? safeLine(part) : `\x1b[${part}m`))
    .join("");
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

/** Untrusted text as safe rows of at most `width` cells. */
export function paragraph(text: string, width: number, ...styles: Style[]): string[] {
  const rows = safeLines(text).flatMap((line) => wrap(line, width));
  return styles.length === 0 ? rows : rows.map((row) => styled(row, ...styles));
}

/** Cuts a row to `width` cells. All its colour codes are kept, so that each style is still closed. */
export function clip(row: string, width: number): string {
  if (widthOf(row) <= width) return row;
  let room = Math.max(0, width);
  function fitting(text: string): string {
    let kept = NARROW.test(text) ? text.slice(0, room) : "";
    if (kept === "") {
      for (const { segment: next } of segment(text)) {
        if (widthOf(kept + next) > room) break;
        kept += next;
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

/** Like `clip`, with an ellipsis. */
export function truncate(row: string, width: number): string {
  return widthOf(row) <= width ? row : `${clip(row, width - 1)}…`;
}

/** One row with `left` and `right` at its ends. If both do not fit, `left` is truncated. */
export function alignEnds(left: string, right: string, width: number): string {
  if (right === "") return truncate(left, width);
  const start = truncate(left, width - widthOf(right) - 1);
  return start + " ".repeat(Math.max(1, width - widthOf(start) - widthOf(right))) + right;
}

/** Puts `first` before the first row, and `rest` before the others. */
export function prefixRows(rows: string[], first: string, rest = " ".repeat(widthOf(first))): string[] {
  return rows.map((row, index) => (index === 0 ? first : rest) + row);
}

/** A row made exactly `width` cells wide. */
export function padded(row: string, width: number): string {
  const fitted = truncate(row, width);
  return fitted + " ".repeat(Math.max(0, width - widthOf(fitted)));
}

export function lastRows(rows: string[], count: number): string[] {
  return rows.slice(Math.max(0, rows.length - count));
}

export function escapeNonAscii(text: string): string {
  return text.replace(/[^\0-\x7f]/gu, escapeCharacter);
}

/**
 * The lines of a text that the person must approve, with invisible and look-alike characters escaped.
 * Prose keeps its punctuation, and words that are wholly in another alphabet.
 */
export function unambiguousLines(text: string, kind: "code" | "prose"): string[] {
  const visible = printable(text).replace(INVISIBLE, escapeCharacter);
  const plain =
    kind === "prose"
      ? visible.replace(/\p{L}+/gu, (word) =>
          /[a-z]/i.test(word) ? word.replace(HOMOGLYPHS, escapeCharacter) : word,
        )
      : visible
          .replace(HOMOGLYPHS, escapeCharacter)
          .replace(/[^\0-\x7f]/gu, (sign) =>
            CONFUSABLE_SIGNS.test(sign) || sign.normalize("NFKC") !== sign ? escapeCharacter(sign) : sign,
          );
  return plain.split("\n").map(expandTabs);
}

function expandTabs(line: string): string {
  return line
    .split("\t")
    .reduce((before, after) => before + " ".repeat(TAB_STOP - (widthOf(before) % TAB_STOP)) + after);
}

function escapeCharacter(character: string): string {
  return `\\u{${(character.codePointAt(0) ?? 0).toString(16)}}`;
}
