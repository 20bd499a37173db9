import { MAX_WHOLE_MEGABYTES, type Printed } from "../sandbox.ts";
import { withoutCodes } from "./escapes.ts";

/** Collects a command's output as plain text, keeping only its start and its end however long it gets. */
export class Capture {
  private head = "";
  private tail = "";
  private droppedBytes = 0;
  /** A carriage return whose line feed may be in the next chunk. */
  private heldReturn = "";

  private headBytes = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly maxWholeBytes = MAX_WHOLE_MEGABYTES * 2 ** 20,
  ) {}

  /** Returns the text as it was added. */
  add(filtered: string): string {
    const plain = this.heldReturn + withoutCodes(filtered);
    this.heldReturn = plain.endsWith("\r") ? "\r" : "";
    const text = (this.heldReturn ? plain.slice(0, -1) : plain).replaceAll("\r\n", "\n");
    if (this.headBytes < this.maxWholeBytes) {
      this.head += text;
      this.headBytes += Buffer.byteLength(text);
    } else {
      this.tail += text;
    }
    if (this.tail.length > 4 * this.maxBytes) {
      const bytes = Buffer.from(this.tail);
      const cut = characterStart(bytes, bytes.length - this.maxBytes);
      this.droppedBytes += cut;
      this.tail = bytes.toString("utf8", cut);
    }
    return text;
  }

  printed(): Printed {
    const gap = this.droppedBytes > 0;
    const head = Buffer.from(overwrite(gap ? this.head : this.head + this.tail));
    const tail = gap ? Buffer.from(overwrite(this.tail)) : head;
    if (!gap && head.length <= this.maxBytes) return { output: head.toString() };

    const start = head.subarray(0, characterStart(head, this.maxBytes / 2));
    const end = tail.subarray(characterStart(tail, tail.length - this.maxBytes / 2));
    const total = gap ? head.length + this.droppedBytes + tail.length : head.length;
    return {
      output: joinAround(start, total - start.length - end.length, end),
      whole: gap ? joinAround(head, this.droppedBytes, tail) : head.toString(),
    };
  }
}

function joinAround(start: Buffer, leftOut: number, end: Buffer): string {
  return `${start.toString()}\n[... ${leftOut.toLocaleString("en")} bytes left out ...]\n${end.toString()}`;
}

/** Keeps what a progress bar drew last, and lets a backspace erase. */
function overwrite(text: string): string {
  const lastDrawn = (line: string): string => line.split("\r").findLast(Boolean) ?? "";
  const erase = (line: string): string => {
    if (!line.includes("\b")) return line;
    const kept: string[] = [];
    for (const character of line) {
      if (character === "\b") kept.pop();
      else kept.push(character);
    }
    return kept.join("");
  };
  return /[\r\b]/.test(text) ? text.split("\n").map(lastDrawn).map(erase).join("\n") : text;
}

function characterStart(utf8: Buffer, offset: number): number {
  let start = Math.max(0, Math.floor(offset));
  while (((utf8[start] ?? 0) & 0xc0) === 0x80) start++;
  return start;
}
