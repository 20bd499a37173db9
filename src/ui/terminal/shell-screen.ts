import { Unicode11Addon } from "@xterm/addon-unicode11";
import xterm, { type IBuffer } from "@xterm/headless";
import { styleOf } from "../../cell-style.ts";
import type { Size } from "./layout.ts";
import { CARET, compose, PAINTING_MODES, type Picture, repaint } from "./screen.ts";
import { sizeOf } from "./tty.ts";

// Shows an attached shell above a status line. As in tmux, its output goes to an emulator, whose rows are painted.
// So nothing that a program does to its screen can reach the line.

/** What the real terminal must hear: the bell, the keypad's and the keys' modes, and the cursor's shape. */
const PASSED_ON = /\x07|\x1b[=>]|\x1b\[(?:>4(?:;\d)?m|\d? q)/g;
const PRIVATE_MODES = /\x1b\[\?([\d;]+)([hl])/g;
/** Cursor keys, mouse, focus reports and bracketed paste. */
const INPUT_MODES = ["1", "9", "1000", "1002", "1003", "1004", "1006", "2004"];
const CURSOR_MODE = "25";
/** When the emulator falls this far behind a flood, it skips to the last half. */
const MAX_BACKLOG = 2 ** 19;

export class ShellScreen {
  private readonly emulator: xterm.Terminal;
  private shown: Picture = [];
  private backlog = "";
  private isParsing = false;
  private showsCursor = true;
  private isClosed = false;

  /** `onAnswer` gets the answers to a program's queries, such as where the cursor is. */
  constructor(
    private readonly stdout: NodeJS.WriteStream,
    private readonly statusLine: (width: number) => string,
    onAnswer: (answer: string) => void,
  ) {
    this.emulator = new xterm.Terminal({
      ...this.size,
      scrollback: 0,
      allowProposedApi: true,
      logLevel: "off",
    });
    this.emulator.loadAddon(new Unicode11Addon());
    this.emulator.unicode.activeVersion = "11";
    this.emulator.onData(onAnswer);
    stdout.write(PAINTING_MODES);
  }

  /** The room for the shell. */
  get size(): Size {
    const { cols, rows } = sizeOf(this.stdout);
    return { cols: Math.max(2, cols), rows: Math.max(2, rows - 1) };
  }

  /** Takes whole escape sequences only, as the engine sends them. */
  write(output: string): void {
    let passed = [...new Set(output.match(PASSED_ON)?.reverse())].reverse().join("");
    for (const [, modes = "", action] of output.matchAll(PRIVATE_MODES)) {
      for (const mode of modes.split(";")) {
        if (mode === CURSOR_MODE) this.showsCursor = action === "h";
        if (INPUT_MODES.includes(mode)) passed += `\x1b[?${mode}${action}`;
      }
    }
    if (passed) this.stdout.write(passed);
    this.backlog += output;
    if (this.backlog.length > MAX_BACKLOG) this.backlog = endOfFlood(this.backlog);
    if (!this.isParsing) this.parse();
  }

  /** Call when the real terminal has changed its size. */
  resize(): void {
    this.emulator.resize(this.size.cols, this.size.rows);
    this.shown = this.shown.map(({ spans }) => ({ ink: null, spans }));
    this.paint();
  }

  close(): void {
    this.isClosed = true;
  }

  private parse(): void {
    this.isParsing = true;
    this.emulator.write(this.backlog, () => {
      this.isParsing = false;
      if (this.isClosed) return;
      this.paint();
      if (this.backlog) this.parse();
    });
    this.backlog = "";
  }

  private paint(): void {
    const { cols: width, rows: height, buffer } = this.emulator;
    const { cursorX, cursorY } = buffer.active;
    const caretIn = (y: number): number =>
      this.showsCursor && y === cursorY ? Math.min(cursorX, width - 1) : -1;
    const rows = Array.from({ length: height }, (_, y) => rowOf(buffer.active, y, width, caretIn(y)));
    const rect = { x: 0, y: 0, width, height: height + 1 };
    const picture = compose(
      "",
      [{ rect, rows: [...rows, this.statusLine(width)] }],
      sizeOf(this.stdout).rows,
    );
    const output = repaint(this.shown, picture);
    this.shown = picture;
    if (output) this.stdout.write(`\x1b[?2026h${output}\x1b[?2026l`);
  }
}

/** One row as text and styles, with the caret before the cell at `caret`. */
function rowOf(buffer: IBuffer, y: number, width: number, caret: number): string {
  const line = buffer.getLine(buffer.baseY + y);
  const cell = buffer.getNullCell();
  let [row, style] = ["", ""];
  for (let x = 0; x < width && line?.getCell(x, cell); x++) {
    if (x === caret) row += CARET;
    if (cell.getWidth() === 0) continue;
    const next = styleOf(cell);
    if (next !== style) row += `\x1b[0${(style = next)}m`;
    row += cell.isInvisible() ? " ".repeat(cell.getWidth()) : cell.getChars() || " ";
  }
  return style ? row : row.trimEnd();
}

/** Keeps the modes that the skipped part sets, such as a switch of screens. */
function endOfFlood(output: string): string {
  const cut = output.indexOf("\n", output.length - MAX_BACKLOG / 2);
  if (cut < 0) return output;
  const modes = output.slice(0, cut).match(PRIVATE_MODES) ?? [];
  return `${[...new Set(modes.reverse())].reverse().join("")}\x1b[0m\r${output.slice(cut)}`;
}
