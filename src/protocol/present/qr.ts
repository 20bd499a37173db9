import { encode } from "uqr";

/** The colours to draw `qrLines` in: black on white, which a camera reads whatever the terminal's theme. */
export const QR_COLOURS = "\x1b[38;5;16;48;5;231m";

/**
 * A QR code, two modules to a character. The glyphs are its dark modules, to be drawn in `QR_COLOURS`.
 * With `lightInk` they are its light ones, for a dark terminal without colours.
 */
export function qrLines(text: string, { lightInk = false } = {}): string[] {
  const { data: rows } = encode(text, { border: 2 });
  const isInked = (dark = false): boolean => dark !== lightInk;
  return rows.flatMap((upper, y) =>
    y % 2 === 1
      ? []
      : upper
          .map((dark, x) => " ▄▀█".charAt(2 * Number(isInked(dark)) + Number(isInked(rows[y + 1]?.[x]))))
          .join(""),
  );
}
