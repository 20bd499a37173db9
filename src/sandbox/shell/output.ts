// Turns a terminal's bytes into safe text, and collects it within a size limit.
import { StringDecoder } from "node:string_decoder";
import { MAX_WHOLE_MEGABYTES, type CapturedOutput } from "../sandbox.ts";

/** OSC, DCS, SOS, PM and APC. A line end closes one too, so that a stray opener hides one line at most. */
const STRING = String.raw`[\]PX^_][^\x07\x1b\n]*`;
const CSI = String.raw`\[[0-?]{0,128}[ -/]{0,2}`;
const SEQUENCE = new RegExp(
  String.raw`\x1b(?:${STRING}(?:\x07|\x1b\\)?|${CSI}[@-~]|[ -/]{0,2}[0-~])?|[\x00-\x06\x10-\x1a\x1c-\x1f\x7f-\x9f]+`,
  "g",
);
const UNFINISHED = new RegExp(String.raw`^\x1b(?:${STRING}|${CSI}|[ -/]{0,2})$`);
const MAX_SEQUENCE_LENGTH = 32_768;

/** CSI without window operations (t), printing (i) and screen checksums (y); cursor, keypad and character sets. */
const HARMLESS = /^\x1b(?:\[[0-?]*[ -/]*[@-hj-suvwxz-~]|[78=>DEHMc]|[()][0AB])$/;
/** "Scroll two billion times" would freeze the engine, whose emulator takes it literally. */
const HUGE_REPEAT = /\d{4}.*[ILMSTZb]$/;

const MAX_BACKGROUND_BYTES = 8000;

// How readline goes on in the next row, and how it draws the last character again when that fills its row.
const WRAP = / \r(?!\n)/g;
const WRAP_AT_END = /\x1b\[A[^\n]*/g;

/**
 * Turns a terminal's bytes into text that is safe to show on a real terminal. Only whole sequences that are
 * known to be harmless come out, however the bytes were split.
 */
export class EscapeFilter {
  private readonly decoder = new StringDecoder();
  private held = "";

  constructor(
    private readonly onText: (text: string) => void,
    /** Gets the body of each complete OSC sequence, in order with the text. */
    private readonly onOsc: (body: string) => void,
  ) {}

  write(bytes: Buffer): void {
    const all = this.held + this.decoder.write(bytes);
    const lastEscape = all.lastIndexOf("\x1b");
    const unfinished = lastEscape >= 0 && UNFINISHED.test(all.slice(lastEscape));
    const whole = unfinished ? all.slice(0, lastEscape) : all;
    this.held = all.slice(whole.length, whole.length + MAX_SEQUENCE_LENGTH);

    let text = "";
    let position = 0;
    for (const { 0: sequence, index } of whole.matchAll(SEQUENCE)) {
      text += whole.slice(position, index);
      position = index + sequence.length;
      if (HARMLESS.test(sequence) && !HUGE_REPEAT.test(sequence)) {
        text += sequence;
      } else if (sequence.startsWith("\x1b]") && sequence.endsWith("\x07")) {
        if (text) this.onText(text);
        text = "";
        this.onOsc(sequence.slice(2, -1));
      }
    }
    text += whole.slice(position);
    if (text) this.onText(text);
  }
}

/** Takes the remaining codes out of filtered text. A jump to the first column counts as a carriage return. */
export function withoutCodes(filtered: string): string {
  return filtered
    .replace(/\x1b\[[01]?G/g, "\r")
    .replace(SEQUENCE, "")
    .replace(/[\x07\x0b\x0c\x0e\x0f]/g, "");
}

/** Escapes the characters that would act on a terminal or reorder the text around them. */
export function escapeControls(text: string): string {
  return text.replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0);
    return code < 0x80 ? `^${String.fromCharCode(code ^ 0x40)}` : `<U+${code.toString(16).padStart(4, "0")}>`;
  });
}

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

  printed(): CapturedOutput {
    const gap = this.droppedBytes > 0;
    const head = Buffer.from(applyOverwrites(gap ? this.head : this.head + this.tail));
    const tail = gap ? Buffer.from(applyOverwrites(this.tail)) : head;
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

/** What background jobs print between the agent's commands. */
export class BackgroundOutput {
  private capture = new Capture(MAX_BACKGROUND_BYTES);
  /** White space alone does not count. */
  isEmpty = true;

  add(text: string): void {
    if (this.capture.add(text).trim()) this.isEmpty = false;
  }

  take(): CapturedOutput | undefined {
    const printed = this.isEmpty ? undefined : this.capture.printed();
    this.capture = new Capture(MAX_BACKGROUND_BYTES);
    this.isEmpty = true;
    return printed?.output.trim() ? printed : undefined;
  }
}

/** What background jobs printed while the engine typed a line. Their lines can break into its echo anywhere. */
export function withoutEcho(text: string, typed: string): string {
  let expected = typed;
  const rows = withoutCodes(text.replace(WRAP_AT_END, "").replace(WRAP, ""))
    .split(/(?<=\n)/)
    .map((row) => {
      let length = 0;
      while (length < expected.length && row[length] === expected[length]) length++;
      expected = expected.slice(length) || typed;
      return row.slice(length);
    });
  // What is left of an echo that came twice, from the terminal and from readline.
  return rows.filter((row) => row.trim() && !row.includes("__pw_")).join("");
}

function joinAround(start: Buffer, leftOut: number, end: Buffer): string {
  return `${start.toString()}\n[... ${leftOut.toLocaleString("en")} bytes left out ...]\n${end.toString()}`;
}

/** Keeps what a progress bar drew last, and lets a backspace erase. */
function applyOverwrites(text: string): string {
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
