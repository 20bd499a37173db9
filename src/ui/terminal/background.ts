import type { Environment } from "../../protocol/environment.ts";

/** A terminal that knows its background colour answers this, and others say nothing. */
export const BACKGROUND_QUERY = "\x1b]11;?\x1b\\";

export function isLight(answer: string): boolean {
  const [red = 0, green = 0, blue = 0] = (/rgba?:([\da-f/]+)/i.exec(answer)?.[1] ?? "")
    .split("/")
    .map((hex) => parseInt(hex, 16) / (16 ** hex.length - 1));
  return 0.299 * red + 0.587 * green + 0.114 * blue > 0.5;
}

/** Some terminals tell through a variable. */
export function seemsLight({ COLORFGBG }: Environment): boolean {
  return /;(7|15)$/.test(COLORFGBG ?? "");
}
