import { constants } from "node:os";

export interface Terminal {
  stdin: NodeJS.ReadStream;
  stdout: NodeJS.WriteStream;
}

const SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const;

export const CLEAR = "\x1b[H\x1b[2J";

const ENTER = `\x1b[22;0t\x1b[?1049h${CLEAR}`;

/** Undoes every mode that the cockpit or a program in an attached shell may have left on. */
const LEAVE = [
  "\x18", // an unfinished escape sequence
  "\x1b[?2026l", // synchronised output
  "\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\x1b[?1006l\x1b[?1015l", // mouse
  "\x1b[?1004l\x1b[?2004l", // focus reports, bracketed paste
  "\x1b[?1l\x1b>\x1b[>4m\x1b[<99u", // cursor keys, keypad, extended keys
  "\x1b[?5l\x1b[?6l\x1b[?7h\x1b[4l\x1b[r", // reverse video, origin, wrapping, insertion, margins
  "\x1b(B\x0f\x1b[0m", // character set, colours
  CLEAR, // after a resize, tmux lets what is left here into the main screen
  "\x1b[?1049l\x1b[0 q\x1b[?25h\x1b[23;0t", // main screen, cursor, title
].join("");

const FULL_SCREEN = { enter: ENTER, leave: LEAVE };

/** Stays on the main screen, where a screen reader can go back over what was said. */
export const INLINE = { enter: "\x1b[22;0t\x1b[?2004h", leave: "\x1b[?2004l\x1b[23;0t\r\n" };

/**
 * Takes the terminal: raw input and, by default, the alternate screen. Returns the function that gives it back as it was,
 * which also runs if the process exits or crashes first. `onEvicted` is called on a signal or a hang-up.
 */
export function takeTerminal(
  { stdin, stdout }: Terminal,
  onEvicted: () => void,
  { enter, leave } = FULL_SCREEN,
): () => void {
  const onSignal = (signal: (typeof SIGNALS)[number]): void => {
    process.exitCode = 128 + constants.signals[signal];
    onEvicted();
  };
  let held = true;
  const giveBack = (): void => {
    if (!held) return;
    held = false;
    if (stdout.isTTY) stdout.write(leave);
    stdin.setRawMode(false).pause().off("end", onEvicted);
    process.off("exit", giveBack);
    for (const signal of SIGNALS) process.off(signal, onSignal);
    // A terminal that has hung up reports the writes above as errors, a moment later.
    setImmediate(() => {
      for (const stream of [stdin, stdout]) stream.off("error", onEvicted);
    });
  };

  process.on("exit", giveBack);
  for (const signal of SIGNALS) process.on(signal, onSignal);
  for (const stream of [stdin, stdout]) stream.on("error", onEvicted);
  stdin.setRawMode(true).setEncoding("utf8").on("end", onEvicted).resume();
  if (stdout.isTTY) stdout.write(enter);
  return giveBack;
}

export function sizeOf(stdout: NodeJS.WriteStream): { cols: number; rows: number } {
  return { cols: Math.min(stdout.columns || 80, 1000), rows: Math.min(stdout.rows || 24, 1000) };
}

export function titled(title: string): string {
  return `\x1b]2;${title}\x07`;
}
