// Cuts text to a number of bytes, counted as the estimate of a request's tokens counts them.

/** For the line that stands in a cut. */
const MARK_BYTES = 40;

/** As the text is sent: a line end or a quote takes two bytes, and a Chinese character three. */
export function bytesOf(text: string): number {
  return Buffer.byteLength(JSON.stringify(text)) - 2;
}

/** The longest start of a text that fits. */
export function startWithin(text: string, room: number): string {
  return within(Array.from(text.slice(0, Math.max(0, room))), room).join("");
}

/** Keeps the start of a text that does not fit, and marks the cut. */
export function shortenToFit(text: string, room: number): string {
  return bytesOf(text) <= room ? text : `${startWithin(text, room - bytesOf("…"))}…`;
}

/** Keeps the start and the end of a text that does not fit, in whole lines unless those are long. */
export function cutToFit(text: string, room: number, pointer = ""): string {
  if (bytesOf(text) <= room) return text;
  const half = Math.max(0, Math.floor((room - MARK_BYTES - bytesOf(pointer)) / 2));
  const start = startWithin(text, half).replace(/\n[^\n]{0,200}$/, "");
  const end = within(Array.from(text.slice(Math.max(0, text.length - half))).reverse(), half)
    .reverse()
    .join("")
    .replace(/^[^\n]{0,200}\n(?!$)/, "");
  const left = Buffer.byteLength(text) - Buffer.byteLength(start + end);
  return `${start}\n[... ${left.toLocaleString("en")} bytes left out${pointer && `; ${pointer}`} ...]\n${end}`;
}

function within(characters: string[], room: number): string[] {
  const over = characters.findIndex((character) => (room -= bytesOf(character)) < 0);
  return over < 0 ? characters : characters.slice(0, over);
}
