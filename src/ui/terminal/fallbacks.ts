import type { Environment } from "../../protocol/environment.ts";
import { QR_COLOURS } from "../../protocol/present/qr.ts";
import { graphemes, SGR, widthOf } from "../text/lines.ts";

// Adapts finished output to NO_COLOR, a light background or ASCII, so that no other code deals with them.

/** Asks for the background colour. A terminal that does not support this does not answer. */
export const BACKGROUND_QUERY = "\x1b]11;?\x1b\\";
/** Most palettes' green, yellow, cyan and white fade on a light background. */
const DARKER: Record<string, number> = { 32: 28, 33: 130, 36: 30, 37: 240, 92: 28, 93: 130, 96: 30, 97: 236 };

const GLYPHS_BY_ASCII = {
  "+": "╭╮╰╯┌┐└┘├✓",
  "#": "┏┓┗┛┃█▇",
  "-": "─┄–—▂▃",
  "=": "━‖▄▅▆",
  "|": "│",
  "*": "●•",
  ">": "›▸→▌",
  "<": "←",
  "^": "↑",
  "~": "…⋮",
  ".": "·░",
  "!": "◆",
  "/": "⊘",
  "\\": "↳",
  "'": "‘’",
  '"': "“”",
  _: "▁",
  o: "○",
  v: "↓▾",
  x: "✗",
};

const ASCII = new Map(
  Object.entries(GLYPHS_BY_ASCII).flatMap(([plain, glyphs]) =>
    glyphs.split("").map((glyph) => [glyph, plain]),
  ),
);

export function isLight(answer: string): boolean {
  const [red = 0, green = 0, blue = 0] = (/rgba?:([\da-f/]+)/i.exec(answer)?.[1] ?? "")
    .split("/")
    .map((hex) => parseInt(hex, 16) / (16 ** hex.length - 1));
  return 0.299 * red + 0.587 * green + 0.114 * blue > 0.5;
}

/** Some terminals report their background in a variable. */
export function seemsLight({ COLORFGBG }: Environment): boolean {
  return /;(7|15)$/.test(COLORFGBG ?? "");
}

/** Removes colours, and keeps attributes such as bold. A QR code is inverted, to stay dark on light in a dark theme. */
export function withoutColour(text: string): string {
  return text.replace(SGR, (code, parameters: string) => {
    if (code === QR_COLOURS) return "\x1b[7m";
    const kept = parametersIn(parameters).filter((parameter) => parseInt(parameter) < 30);
    return kept.length > 0 ? `\x1b[${kept.join(";")}m` : "";
  });
}

export function forLightBackground(text: string): string {
  const darker = (code: string): string => (code in DARKER ? `38;5;${DARKER[code]}` : code);
  return text.replace(
    SGR,
    (_code, parameters: string) => `\x1b[${parametersIn(parameters).map(darker).join(";")}m`,
  );
}

/** Each character keeps its width, so borders stay straight. */
export function inAscii(text: string): string {
  const plain = (glyph: string): string =>
    ASCII.get(glyph) ?? /^[ -~]/.exec(glyph.normalize("NFD"))?.[0] ?? "?".repeat(widthOf(glyph));
  return text.replace(/[^\0-\x7f]+/g, (run) => graphemes(run).map(plain).join(""));
}

function parametersIn(parameters: string): string[] {
  return parameters.match(/[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+/g) ?? ["0"];
}
