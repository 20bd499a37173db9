import { wrap } from "./lines.ts";
import { SGR, type Style, styled, unstyled } from "./style.ts";

/** A piece of a safe line, with how it looks. */
export interface Span {
  text: string;
  styles: Style[];
}

/** Breaks a line of spans into styled rows. */
export function wrapSpans(spans: Span[], width: number): string[] {
  let index = 0;
  let used = 0;
  return wrap(spans.map(({ text }) => text).join(""), width).map(({ length }) => {
    let row = "";
    for (let left = length, span = spans[index]; left > 0 && span; span = spans[index]) {
      const piece = span.text.slice(used, used + left);
      row += piece && styled(piece, ...span.styles);
      left -= piece.length;
      used += piece.length;
      if (used === span.text.length) [index, used] = [index + 1, 0];
    }
    return row;
  });
}

/** Starts a new line at each line break. */
export function linesOf(spans: Span[]): Span[][] {
  const lines: Span[][] = [[]];
  for (const { text, styles } of spans) {
    for (const [index, part] of text.split("\n").entries()) {
      if (index > 0) lines.push([]);
      lines.at(-1)?.push({ text: part, styles });
    }
  }
  return lines;
}

/** Shows each match in a styled row in inverse. */
export function withMatches(row: string, pattern: RegExp): string {
  const ranges = Array.from(unstyled(row).matchAll(new RegExp(pattern, `${pattern.flags}g`)), (match) => ({
    from: match.index,
    to: match.index + match[0].length,
  }));
  if (ranges.length === 0) return row;
  let offset = 0;
  const marked = (character: string): string => {
    const at = offset;
    offset += character.length;
    return ranges.some(({ from, to }) => at >= from && at < to) ? styled(character, "inverse") : character;
  };
  return row
    .split(SGR)
    .map((part, index) => (index % 2 === 0 ? Array.from(part, marked).join("") : `\x1b[${part}m`))
    .join("");
}
