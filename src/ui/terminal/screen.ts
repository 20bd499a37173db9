import { Writable } from "node:stream";
import { clip, safeTerminalRow } from "../text/lines.ts";
import { contains, type Point, type Rect } from "./layout.ts";
import { EXTENDED_KEYS, sizeOf, takeTerminal, type Terminal } from "./tty.ts";

// The full-screen display. Ink draws the borders. Text is painted over them as patches, and only the spans
// that changed are written, because Ink is slow with text and caches every string that it has measured.

/** Put into a row where the terminal's cursor should rest. It has the form of a style, so layout gives it no width. */
export const CARET = "\x1b[7770m";

const HIDE_CURSOR = "\x1b[?25l";
/** No cursor, and no wrapping at the last column. */
export const PAINTING_MODES = `${HIDE_CURSOR}\x1b[?7l`;
const INPUT_MODES = `\x1b[?2004h${EXTENDED_KEYS}`;
const MOUSE = "\x1b[?1000h\x1b[?1006h";
/** Any control character, other than the start of a colour code. */
const CONTROL = /(?!\x1b\[[\d;:]*m)\p{Cc}/u;

/** The cockpit's output: the full screen, or plain lines for a screen reader. */
export interface Display {
  open(): void;
  close(): void;
  /** Schedules an update of what has changed. Calls before it runs are merged. */
  refresh(): void;
  /** Like `refresh`, for when the terminal may no longer show what was painted. */
  redraw(): void;
  /** Writes a control sequence that draws nothing, if the display is open. */
  sendControl(sequence: string): void;
}

interface Screen extends Display {
  /**
   * Ink's `stdout`. In its `debug` mode Ink writes each frame whole and moves no cursor, even where `CI` is
   * set, so the frame and the patches can reach the terminal as one write of the rows that changed.
   */
  inkOutput: NodeJS.WriteStream;
}

interface ScreenOptions {
  patches: () => Patch[];
  /** Adapts output to the terminal's colours and character set. */
  adapt: (output: string) => string;
  mouse: boolean;
  onTerminate: () => void;
}

/** Rows of text that replace a rectangle of Ink's frame. */
export interface Patch {
  rect: Rect;
  rows: string[];
}

interface PaintedSpan {
  x: number;
  width: number;
  text: string;
}

/** The screen, row by row: what Ink drew, or null if that may be gone, and the spans painted over it. */
export type Picture = { ink: string | null; spans: PaintedSpan[] }[];

/** A part of the screen that handles the mouse. */
export interface MouseZone {
  rect: Rect;
  /** `at` is relative to the zone's top left corner. */
  click?: (at: Point) => Promise<void> | void;
  wheel?: (rows: number) => Promise<void> | void;
}

export function createScreen(terminal: Terminal, options: ScreenOptions): Screen {
  const { stdout } = terminal;
  let restore: (() => void) | null = null;
  let inkFrame = "";
  let shown: Picture = [];
  let scheduled = false;

  function paint(): void {
    // A slow terminal skips frames.
    if (stdout.writableNeedDrain) return void stdout.once("drain", paint);
    scheduled = false;
    if (!restore) return;
    const picture = compose(inkFrame, options.patches(), sizeOf(stdout).rows);
    const output = repaint(shown, picture);
    shown = picture;
    if (output) stdout.write(`\x1b[?2026h${options.adapt(output)}\x1b[?2026l`);
  }

  function refresh(): void {
    if (!scheduled) setImmediate(paint);
    scheduled = true;
  }

  function redraw(): void {
    shown = shown.map(({ spans }) => ({ ink: null, spans }));
    refresh();
  }

  const inkOutput = new Writable({
    decodeStrings: false,
    write(frame: string, _encoding, done) {
      inkFrame = frame;
      refresh();
      done();
    },
  });
  Object.defineProperty(inkOutput, "columns", { get: () => sizeOf(stdout).cols });

  return {
    // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- Ink needs no more of a terminal
    inkOutput: inkOutput as NodeJS.WriteStream,
    refresh,
    redraw,
    open() {
      restore = takeTerminal(terminal, options.onTerminate);
      stdout.write(PAINTING_MODES + INPUT_MODES + (options.mouse ? MOUSE : ""));
      redraw();
    },
    close() {
      restore?.();
      restore = null;
    },
    sendControl(sequence) {
      if (restore) stdout.write(sequence);
    },
  };
}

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
  const drawn = after
    .map(({ ink, spans }, y) => {
      const old = before[y];
      const kept = old?.ink === ink && placesOf(old.spans) === placesOf(spans);
      const changed = spans.filter(({ text }, index) => !kept || text !== old.spans[index]?.text);
      return (
        (kept ? "" : `${moveTo(0, y)}\x1b[2K${ink}\x1b[0m`) +
        changed.map((span) => drawSpan(span, y)).join("")
      );
    })
    .join("");
  return drawn && (caretMove(before) && HIDE_CURSOR) + drawn + caretMove(after);
}

/** Where components register their text and mouse zones. Each callback runs for every frame or click. */
export class Canvas<Snapshot> {
  readonly #drawings = new Set<(snapshot: Snapshot) => Patch[]>();
  readonly #zones = new Set<(snapshot: Snapshot) => MouseZone[]>();

  /** Returns the function that removes the drawing. */
  addDrawing(drawing: (snapshot: Snapshot) => Patch[]): () => void {
    this.#drawings.add(drawing);
    return () => this.#drawings.delete(drawing);
  }

  addZones(zones: (snapshot: Snapshot) => MouseZone[]): () => void {
    this.#zones.add(zones);
    return () => this.#zones.delete(zones);
  }

  patches(snapshot: Snapshot): Patch[] {
    return [...this.#drawings].flatMap((drawing) => drawing(snapshot));
  }

  zonesAt(snapshot: Snapshot, point: Point): MouseZone[] {
    return [...this.#zones].flatMap((zones) => zones(snapshot)).filter(({ rect }) => contains(rect, point));
  }
}

/** Each span has its own cursor move, so that a character of unexpected width cannot shift the next span. */
function drawSpan({ x, width, text }: PaintedSpan, y: number): string {
  return `${moveTo(x, y)}\x1b[${width}X${fitted(text.replace(CARET, ""), width)}`;
}

/** Shows the cursor at the caret, if any. Writing the text up to there finds the place whatever width an emoji gets. */
function caretMove(picture: Picture): string {
  for (const [y, { spans }] of picture.entries()) {
    for (const { x, width, text } of spans) {
      const at = text.indexOf(CARET);
      if (at >= 0) return `${moveTo(x, y)}${fitted(text.slice(0, at), width - 1)}\x1b[?25h`;
    }
  }
  return "";
}

function fitted(text: string, width: number): string {
  // Text is escaped where it is laid out. This is a second line of defence.
  return `${clip(CONTROL.test(text) ? safeTerminalRow(text) : text, width)}\x1b[0m`;
}

function moveTo(x: number, y: number): string {
  return `\x1b[${y + 1};${x + 1}H`;
}

function placesOf(spans: PaintedSpan[]): string {
  return spans.map(({ x, width }) => `${x}+${width}`).join();
}
