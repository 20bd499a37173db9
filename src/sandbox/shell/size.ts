import { DETACHED_SIZE } from "../backend.ts";
import type { TerminalSize } from "../sandbox.ts";

/** A client without a real terminal reports 0 by 0, and a huge size would cost the engine its memory. */
export function clampSize({ cols, rows }: TerminalSize): TerminalSize {
  const fit = (value: number, fallback: number): number =>
    value >= 2 ? Math.min(Math.floor(value), 1000) : fallback;
  return { cols: fit(cols, DETACHED_SIZE.cols), rows: fit(rows, DETACHED_SIZE.rows) };
}
