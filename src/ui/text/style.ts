// The terminal's own colours, so that the cockpit follows its theme.
const CODES = {
  bold: [1, 22],
  dim: [2, 22],
  italic: [3, 23],
  underline: [4, 24],
  inverse: [7, 27],
  strike: [9, 29],
  red: [31, 39],
  green: [32, 39],
  yellow: [33, 39],
  blue: [34, 39],
  magenta: [35, 39],
  cyan: [36, 39],
} as const;

export type Style = keyof typeof CODES;
export type Colour = Extract<Style, "red" | "green" | "yellow" | "blue" | "magenta" | "cyan">;

/** Matches a colour or attribute code, and captures its parameters. */
export const SGR = /\x1b\[([\d;:]*)m/g;

export function styled(text: string, ...styles: Style[]): string {
  return styles.reduce((inner, style) => `\x1b[${CODES[style][0]}m${inner}\x1b[${CODES[style][1]}m`, text);
}

export function unstyled(row: string): string {
  return row.replace(SGR, "");
}

export function dim(text: string): string {
  return styled(text, "dim");
}
