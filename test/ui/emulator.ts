import { Unicode11Addon } from "@xterm/addon-unicode11";
import xterm from "@xterm/headless";

/** A real terminal emulator, to see what output amounts to. */
export function emulator(cols: number, rows: number) {
  const terminal = new xterm.Terminal({ cols, rows, allowProposedApi: true });
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  return {
    terminal,
    write: (output: string) => new Promise<void>((resolve) => terminal.write(output, resolve)),
    rows: () =>
      Array.from({ length: rows }, (_, y) => terminal.buffer.active.getLine(y).translateToString().trimEnd()),
  };
}
