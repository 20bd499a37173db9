// A full-screen program's screen, for a pane that is smaller than it. Wrapping its rows would only break their frames.

/** Box-drawing and block characters: frames, rules and logos. */
const DRAWING = /[\u2500-\u259f]/g;
/** What stands before the cursor in an empty input box. */
const EMPTY_INPUT = /^[\s\u2500-\u259f>❯›]*$/;
/** A longer word at a row's end may be a path or a key that the program has cut in two. */
const LONGEST_WORD = 20;
/** What a program leaves free beside its text. */
const MARGIN = 4;

export interface ScreenText {
  rows: string[];
  cols: number;
  cursor: { x: number; y: number };
}

/** Its words alone, as paragraphs. An empty input box is left out, with the hints below it. */
export function condense({ rows, cols, cursor }: ScreenText): string[] {
  const isAtInput = EMPTY_INPUT.test(rows[cursor.y]?.slice(0, cursor.x) ?? "") && cursor.x > 1;
  const paragraphs: string[] = [];
  let room = Infinity;
  for (const row of isAtInput ? rows.slice(0, cursor.y) : rows) {
    const words = row.replace(DRAWING, " ").trim().split(/\s+/);
    const [first = ""] = words;
    const text = words.join(" ");
    // The program wrapped the row above, since this one's first word had no room there.
    if (/^[\p{L}(]/u.test(first) && first.length >= room)
      paragraphs.push(`${paragraphs.pop() ?? ""} ${text}`);
    else if (text) paragraphs.push(text);
    const isProse = words.length > 5 && (words.at(-1) ?? "").length < LONGEST_WORD;
    room = isProse ? cols - MARGIN - row.trimEnd().length : Infinity;
  }
  return paragraphs;
}
