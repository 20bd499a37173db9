import { constants } from "node:os";
import type { Size } from "./layout.ts";
import { startWatchdog } from "./watchdog.ts";

// Putting the terminal into raw mode, and restoring it however the process ends.

const SIGNALS = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"] as const;
export const CLEAR = "\x1b[H\x1b[2J";
const ENTER = `\x1b[22;0t\x1b[?1049h${CLEAR}`;

/**
 * Asks for modified keys in both ways: by the kitty protocol, with each key's place on a US keyboard, and by xterm's
 * modifyOtherKeys. That one's second level would lose Ctrl-C in a non-Latin layout. Old terminals read it as a style.
 */
export const EXTENDED_KEYS = "\x1b[>5u\x1b[>4;1m\x1b[0m";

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
/** Stays on the main screen, whose scrollback a screen reader can read. */
export const INLINE = {
  enter: `\x1b[22;0t\x1b[?2004h${EXTENDED_KEYS}`,
  leave: "\x1b[<u\x1b[>4m\x1b[0m\x1b[?2004l\x1b[23;0t\r\n",
};

export interface Terminal {
  stdin: NodeJS.ReadStream;
  stdout: NodeJS.WriteStream;
}

/**
 * Turns on raw input and, by default, the alternate screen. Returns the function that restores the terminal,
 * which also runs if the process exits, crashes or is killed first. `onTerminate` is called on a signal or a hang-up.
 */
export function takeTerminal(
  { stdin, stdout }: Terminal,
  onTerminate: () => void,
  { enter, leave } = FULL_SCREEN,
): () => void {
  const onSignal = (signal: (typeof SIGNALS)[number]): void => {
    process.exitCode = 128 + constants.signals[signal];
    onTerminate();
  };
  const stopWatchdog = stdin === process.stdin ? startWatchdog(stdout.isTTY ? leave : "") : undefined;
  let held = true;
  const restore = (): void => {
    if (!held) return;
    held = false;
    if (stdout.isTTY) stdout.write(leave);
    stdin.setRawMode(false).pause().off("end", onTerminate);
    stopWatchdog?.();
    process.off("exit", restore);
    for (const signal of SIGNALS) process.off(signal, onSignal);
    // A terminal that has hung up reports the writes above as errors, a moment later.
    setImmediate(() => {
      for (const stream of [stdin, stdout]) stream.off("error", onTerminate);
    });
  };

  process.on("exit", restore);
  for (const signal of SIGNALS) process.on(signal, onSignal);
  for (const stream of [stdin, stdout]) stream.on("error", onTerminate);
  stdin.setRawMode(true).setEncoding("utf8").on("end", onTerminate).resume();
  if (stdout.isTTY) stdout.write(enter);
  return restore;
}

export function sizeOf(stdout: NodeJS.WriteStream): Size {
  return { cols: Math.min(stdout.columns || 80, 1000), rows: Math.min(stdout.rows || 24, 1000) };
}

export function titleSequence(title: string): string {
  return `\x1b]2;${title}\x07`;
}
