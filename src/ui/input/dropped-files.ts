import os from "node:os";
import { fileURLToPath } from "node:url";

const IMAGE_PATH = /^\/.*\.(png|jpe?g|gif|webp)$/i;
const MAX_LENGTH = 20_000;
const WORD = /(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\])+/g;
const QUOTING = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)/g;

/**
 * A terminal delivers dropped files as a paste of their paths: quoted, escaped, as `file:` addresses or bare.
 * Returns them if the paste holds images that exist, and nothing else.
 */
export function droppedImages(paste: string, exists: (file: string) => boolean): string[] {
  if (paste.length > MAX_LENGTH) return [];
  // The narrow space in the name of a macOS screenshot comes unescaped.
  const words = (paste.replaceAll("\u202f", "\0").match(WORD) ?? []).map((word) =>
    unquoted(word).replaceAll("\0", "\u202f"),
  );
  const lines = paste.trim().split("\n");
  const readings = [words, lines].map((reading) => reading.map(pathOf));
  return readings.find((files) => files.every((file) => IMAGE_PATH.test(file) && exists(file))) ?? [];
}

function unquoted(word: string): string {
  return word.replace(
    QUOTING,
    (_all, single?: string, double?: string, escaped?: string) =>
      single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? "",
  );
}

function pathOf(word: string): string {
  try {
    return word.startsWith("file://") ? fileURLToPath(word) : word.replace(/^~(?=\/)/, () => os.homedir());
  } catch {
    return word;
  }
}
