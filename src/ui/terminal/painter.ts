import type { Rect } from "../layout.ts";
import { clip, safeTerminalRow } from "../text/lines.ts";

/** Any control character, other than the start of a colour code. */
const CONTROL = /(?!\x1b\[[\d;:]*m)\p{Cc}/u;

/** Rows of text that replace a rectangle of Ink's frame. */
export interface Patch {
  rect: Rect;
  rows: string[];
}

interface Span {
  x: number;
  width: number;
  text: string;
}

/** The screen, row by row: what Ink drew, and the spans painted over it. */
export type Picture = { ink: string; spans: Span[] }[];

export function compose(inkFrame: string, patches: Patch[], height: number): Picture {
  const inkRows = inkFrame.split("\n");
  const picture: Picture = Array.from({ length: height }, (_, y) => ({ ink: inkRows[y] ?? "", spans: [] }));
  for (const { rect, rows } of patches) {
    if (rect.width <= 0) continue;
    for (let row = 0; row < rect.height; row++) {
      picture[rect.y + row]?.spans.push({ x: rect.x, width: rect.width, text: rows[row] ?? "" });
    }
  }
  for (const { spans } of picture) spans.sort((a, b) => a.x - b.x);
  return picture;
}

/** The output that turns one picture into the next. It is empty when nothing changed. */
export function repaint(before: Picture, after: Picture): string {
  return after
    .map(({ ink, spans }, y) => {
      const old = before[y];
      const kept = old?.ink === ink && placesOf(old.spans) === placesOf(spans);
      const changed = spans.filter(({ text }, index) => !kept || text !== old.spans[index]?.text);
      return (
        (kept ? "" : `${moveTo(0, y)}\x1b[2K${ink}\x1b[0m`) + changed.map((span) => draw(span, y)).join("")
      );
    })
    .join("");
}

/** Each span has its own cursor move, so a character of disputed width shifts nothing beside it. */
function draw({ x, width, text }: Span, y: number): string {
  // Text is made safe where it is laid out. This is for a place that forgets to.
  const safe = CONTROL.test(text) ? safeTerminalRow(text) : text;
  return `${moveTo(x, y)}\x1b[${width}X${clip(safe, width)}\x1b[0m`;
}

function moveTo(x: number, y: number): string {
  return `\x1b[${y + 1};${x + 1}H`;
}

function placesOf(spans: Span[]): string {
  return spans.map(({ x, width }) => `${x}+${width}`).join();
}
