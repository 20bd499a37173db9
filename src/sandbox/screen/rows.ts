import type { IBuffer, IBufferCell } from "@xterm/headless";
import type { TerminalSize } from "../sandbox.ts";

const RESET = "\x1b[0m";

interface Glyph {
  text: string;
  width: number;
  /** SGR parameters, each with a leading semicolon. */
  style: string;
}

/** The buffer's last lines, wrapped anew to `size`, without the blank rows at the bottom. */
export function lastRows(buffer: IBuffer, { cols, rows }: TerminalSize): string[] {
  if (cols < 1 || rows < 1) return [];
  let result: string[] = [];
  for (let last = buffer.length - 1; last >= 0 && result.length < rows;) {
    let first = last;
    while (first > 0 && buffer.getLine(first)?.isWrapped) first--;
    const glyphs = readLine(buffer, first, last);
    if (glyphs.length > 0 || result.length > 0) result = [...wrap(glyphs, cols), ...result];
    last = first - 1;
  }
  return result.slice(-rows);
}

function readLine(buffer: IBuffer, first: number, last: number): Glyph[] {
  const glyphs: Glyph[] = [];
  const cell = buffer.getNullCell();
  for (let y = first; y <= last; y++) {
    const line = buffer.getLine(y);
    if (!line) continue;
    // Unwritten cells end a row, also where a wide character moved on to the next one.
    let length = line.length;
    while (length > 0 && line.getCell(length - 1, cell)?.getCode() === 0) length--;
    for (let x = 0; x < length; x++) {
      line.getCell(x, cell);
      const width = cell.getWidth();
      if (width > 0) glyphs.push({ text: cell.getChars() || " ", width, style: styleOf(cell) });
    }
  }
  return glyphs.slice(0, glyphs.findLastIndex(({ text }) => text !== " ") + 1);
}

function wrap(glyphs: Glyph[], cols: number): string[] {
  const rows: string[] = [];
  let row = "";
  let used = 0;
  let style = "";
  const finishRow = (): void => {
    rows.push(style ? row + RESET : row);
    [row, used, style] = ["", 0, ""];
  };
  for (const glyph of glyphs) {
    if (glyph.width > cols) continue;
    if (used + glyph.width > cols) finishRow();
    if (glyph.style !== style) row += `\x1b[0${glyph.style}m`;
    style = glyph.style;
    row += glyph.text;
    used += glyph.width;
  }
  finishRow();
  return rows;
}

function styleOf(cell: IBufferCell): string {
  if (cell.isAttributeDefault()) return "";
  let style = "";
  if (cell.isBold()) style += ";1";
  if (cell.isDim()) style += ";2";
  if (cell.isItalic()) style += ";3";
  if (cell.isUnderline()) style += ";4";
  if (cell.isInverse()) style += ";7";
  if (cell.isStrikethrough()) style += ";9";
  if (!cell.isFgDefault()) style += colour(30, cell.getFgColor(), cell.isFgRGB());
  if (!cell.isBgDefault()) style += colour(40, cell.getBgColor(), cell.isBgRGB());
  return style;
}

function colour(base: 30 | 40, value: number, isRgb: boolean): string {
  if (isRgb) return `;${base + 8};2;${value >> 16};${(value >> 8) & 255};${value & 255}`;
  if (value < 8) return `;${base + value}`;
  return value < 16 ? `;${base + 52 + value}` : `;${base + 8};5;${value}`;
}
