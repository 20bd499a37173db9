import { QR_COLOURS } from "../../protocol/qr.ts";
import { graphemes, widthOf } from "../text/lines.ts";
import { SGR } from "../text/style.ts";

// What a terminal cannot show is replaced as the last step, so that nothing before it needs to know.

/** Takes the colours out, and leaves bold, dim, inverse and the like. A QR code stays dark on light where the theme is dark. */
export function withoutColour(text: string): string {
  return text.replace(SGR, (code, parameters: string) => {
    if (code === QR_COLOURS) return "\x1b[7m";
    const kept = parametersIn(parameters).filter((parameter) => parseInt(parameter) < 30);
    return kept.length > 0 ? `\x1b[${kept.join(";")}m` : "";
  });
}

/** Most palettes' green, yellow, cyan and white fade on a light background. */
const DARKER: Record<string, number> = { 32: 28, 33: 130, 36: 30, 37: 240, 92: 28, 93: 130, 96: 30, 97: 236 };

export function forLightBackground(text: string): string {
  const darker = (code: string): string => (code in DARKER ? `38;5;${DARKER[code]}` : code);
  return text.replace(
    SGR,
    (_code, parameters: string) => `\x1b[${parametersIn(parameters).map(darker).join(";")}m`,
  );
}

function parametersIn(parameters: string): string[] {
  return parameters.match(/[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+/g) ?? ["0"];
}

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

/** Each character keeps its width, so borders stay straight. */
export function inAscii(text: string): string {
  const plain = (glyph: string): string =>
    ASCII.get(glyph) ?? /^[ -~]/.exec(glyph.normalize("NFD"))?.[0] ?? "?".repeat(widthOf(glyph));
  return text.replace(/[^\0-\x7f]+/g, (run) => graphemes(run).map(plain).join(""));
}
