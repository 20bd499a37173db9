import type { IBufferCell } from "@xterm/headless";

// The engine and an attached client each emulate a terminal, and turn its cells back into text.

/** A cell's SGR parameters, each with a leading semicolon. */
export function styleOf(cell: IBufferCell): string {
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
