import { SerializeAddon } from "@xterm/addon-serialize";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { type IBuffer, Terminal } from "@xterm/headless";
import stringWidth from "string-width";
import { styleOf } from "../cell-style.ts";
import { DETACHED_SIZE } from "./backend.ts";
import { condense, type ScreenText } from "./condense.ts";
import type { Screen, TerminalSize } from "./sandbox.ts";

const SCROLLBACK = 1000;
const BATCH_MS = 50;
/** A larger batch is a flood, and only its end is parsed. */
const FLOOD_LENGTH = 32_768;
const KEPT_LENGTH = 16_384;
const KEPT_LINES = 150;

const CLEAR = "\x1b[0m\x1b[H\x1b[2J";
const ALTERNATE_SCREEN = /\x1b\[\?(?:1049|1047|47)[hl]/g;
/** Any sequence but those that only draw or set a mode. */
const MAY_ASK = /\x1b\[(?![\d;?]*[A-Mhlmr])/;
/** Colours, character set, insert mode, cursor, wrapping, mouse and scroll region. */
const PLAIN_MODES = "\x1b[0m\x0f\x1b(B\x1b[4l\x1b[?25h\x1b[?7h\x1b[?1000;1002;1003;1006l\x1b7\x1b[r\x1b8";

const RESET = "\x1b[0m";

interface Glyph {
  text: string;
  width: number;
  /** SGR parameters, each with a leading semicolon. */
  style: string;
}

/** A headless terminal emulator: keeps the screen, and answers terminal queries while nobody is attached. */
export class TerminalScreen implements Screen {
  /** An interactive program has the terminal. */
  showsProgram = false;
  private readonly xterm = new Terminal({
    ...DETACHED_SIZE,
    scrollback: SCROLLBACK,
    allowProposedApi: true,
    logLevel: "off",
  });
  private readonly serializer = new SerializeAddon();
  private readonly listeners = new Set<() => void>();
  private viewer: ((text: string) => void) | null = null;
  private batch = "";
  private timer: NodeJS.Timeout | undefined;
  private lastFlush = 0;
  private unparsedBatches = 0;
  private alternate = false;
  private modesTouched = false;
  /** Queries go unanswered while this is above zero. */
  private muted = 0;
  private cached: { key: string; rows: string[] } | null = null;

  constructor() {
    this.xterm.loadAddon(this.serializer);
    this.xterm.loadAddon(new Unicode11Addon());
    this.xterm.unicode.activeVersion = "11";
    this.xterm.onWriteParsed(() => {
      this.cached = null;
      this.notifyChange();
    });
  }

  tail(size: TerminalSize): string[] {
    const key = `${size.cols}x${size.rows}`;
    if (this.cached?.key !== key) this.cached = { key, rows: this.rowsFor(size) };
    return [...this.cached.rows];
  }

  view(): ScreenText & { takesPaste: boolean } {
    const { rows: length, cols, buffer, modes } = this.xterm;
    const { baseY, cursorX: x, cursorY: y } = buffer.active;
    const rows = Array.from(
      { length },
      (_, at) => buffer.active.getLine(baseY + at)?.translateToString(true) ?? "",
    );
    return { rows, cols, cursor: { x, y }, takesPaste: modes.bracketedPasteMode };
  }

  onChange(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  notifyChange(): void {
    for (const listener of this.listeners) listener();
  }

  /** Gets the answers to queries such as "where is the cursor?". */
  onAnswer(listener: (answer: string) => void): void {
    this.xterm.onData((answer) => {
      if (this.muted === 0) listener(answer);
    });
  }

  write(text: string): void {
    this.viewer?.(text);
    if (text.includes("\x1b") || text.includes("\x0e")) {
      this.modesTouched = true;
      this.alternate = text.match(ALTERNATE_SCREEN)?.at(-1)?.endsWith("h") ?? this.alternate;
    }
    this.batch += text;
    if (this.batch.length > 8 * FLOOD_LENGTH) this.batch = keepEndOfFlood(this.batch);
    this.timer ??= setTimeout(() => this.flush(), Math.max(0, this.lastFlush + BATCH_MS - performance.now()));
  }

  /** Undoes the modes that a program left on, and forgets its queries: the answers would land on the prompt. */
  endProgram(): void {
    if (this.alternate) this.write("\x1b[?1049l");
    if (this.modesTouched) this.write(PLAIN_MODES);
    this.modesTouched = false;
    // An interactive program's last screen is read as soon as it has ended.
    if (!this.showsProgram && this.unparsedBatches === 0 && !MAY_ASK.test(this.batch)) return;
    this.muted++;
    this.flush(() => this.muted--);
  }

  resize({ cols, rows }: TerminalSize): void {
    this.flush(() => this.xterm.resize(cols, rows));
  }

  /** Sends the current screen and then all that follows to a real terminal, which answers queries meanwhile. */
  mirror(onData: (text: string) => void): () => void {
    let early: string[] | null = [];
    const viewer = (text: string): void => {
      if (early) early.push(text);
      else onData(text);
    };
    this.viewer = viewer;
    this.flush(() => {
      this.muted++;
      if (this.viewer === viewer) onData(CLEAR + this.serializer.serialize() + (early ?? []).join(""));
      early = null;
    });
    return () => {
      if (this.viewer !== viewer) return;
      this.viewer = null;
      this.flush(() => this.muted--);
    };
  }

  private rowsFor(size: TerminalSize): string[] {
    const { cols, rows, buffer } = this.xterm;
    if (!this.showsProgram || (size.cols >= cols && size.rows >= rows)) return lastRows(buffer.active, size);
    return condense(this.view())
      .flatMap((paragraph) => wrapWords(paragraph, size.cols))
      .slice(-size.rows);
  }

  /** xterm parses later. `then` runs after this batch and before the next. */
  private flush(then?: () => void): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.lastFlush = performance.now();
    // One frame of a full-screen program can be large, and is parsed whole as long as xterm keeps up.
    const flood = this.batch.length > FLOOD_LENGTH && (!this.alternate || this.unparsedBatches > 0);
    this.unparsedBatches++;
    this.xterm.write(flood ? keepEndOfFlood(this.batch) : this.batch, () => {
      this.unparsedBatches--;
      then?.();
    });
    this.batch = "";
  }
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

/** The last screenfuls, and the last switch of screens before them. */
function keepEndOfFlood(batch: string): string {
  const lines = batch.slice(-KEPT_LENGTH).split("\n");
  const kept = lines.slice(Math.max(lines.length - KEPT_LINES, lines.length > 2 ? 1 : 0)).join("\n");
  const lastSwitch =
    batch
      .slice(0, batch.length - kept.length)
      .match(ALTERNATE_SCREEN)
      ?.at(-1) ?? "";
  return `${lastSwitch}\x1b[0m\r\n${kept}`;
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

/** Cuts only a word that is wider than a row. */
function wrapWords(text: string, cols: number): string[] {
  const rows: string[] = [];
  for (const word of text.split(" ")) {
    const joined = `${rows.at(-1) ?? ""} ${word}`;
    if (rows.length > 0 && stringWidth(joined) <= cols) rows.splice(-1, 1, joined);
    else
      rows.push(
        ...wrap(
          Array.from(word, (text) => ({ text, width: stringWidth(text), style: "" })),
          cols,
        ),
      );
  }
  return rows;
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
