import { Writable } from "node:stream";
import { type Patch, type Picture, compose, repaint } from "./painter.ts";
import { type Terminal, sizeOf, takeTerminal } from "./tenancy.ts";

/** No cursor, no wrapping at the last column, and pastes in brackets. */
const MODES = "\x1b[?25l\x1b[?7l\x1b[?2004h";
const MOUSE = "\x1b[?1000h\x1b[?1006h";

/** Where the cockpit shows itself: a full screen, or lines for a screen reader. */
export interface Display {
  open(): void;
  close(): void;
  /** Shows what has changed, soon, and once for any number of calls. */
  refresh(): void;
  /** Like `refresh`, for when the terminal may no longer show what was painted. */
  redraw(): void;
  /** Writes a control sequence that draws nothing, if the display is open. */
  signal(sequence: string): void;
}

export interface Screen extends Display {
  /**
   * Ink's `stdout`. In its `debug` mode Ink writes each frame whole and moves no cursor, even where `CI` is
   * set, so the frame and the patches can reach the terminal as one write of the rows that changed.
   */
  inkOutput: NodeJS.WriteStream;
}

interface ScreenOptions {
  patches: () => Patch[];
  /** Makes output fit for this terminal. */
  adapt: (output: string) => string;
  mouse: boolean;
  onEvicted: () => void;
}

export function createScreen(terminal: Terminal, options: ScreenOptions): Screen {
  const { stdout } = terminal;
  let giveBack: (() => void) | null = null;
  let inkFrame = "";
  let shown: Picture = [];
  let due = false;

  function paint(): void {
    // A slow terminal skips pictures, and gets the latest.
    if (stdout.writableNeedDrain) return void stdout.once("drain", paint);
    due = false;
    if (!giveBack) return;
    const picture = compose(inkFrame, options.patches(), sizeOf(stdout).rows);
    const output = repaint(shown, picture);
    shown = picture;
    if (output) stdout.write(`\x1b[?2026h${options.adapt(output)}\x1b[?2026l`);
  }

  function refresh(): void {
    if (!due) setImmediate(paint);
    due = true;
  }

  function redraw(): void {
    shown = [];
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
      giveBack = takeTerminal(terminal, options.onEvicted);
      stdout.write(MODES + (options.mouse ? MOUSE : ""));
      redraw();
    },
    close() {
      giveBack?.();
      giveBack = null;
    },
    signal(sequence) {
      if (giveBack) stdout.write(sequence);
    },
  };
}
