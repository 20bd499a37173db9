import { readFileSync, statSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { MAX_IMAGE_BYTES } from "../../protocol/attachments.ts";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";
import type { Image } from "../../protocol/values.ts";

// Image files to attach to a message. The command line loads this, so it must stay light.

const IMAGE_PATH = /^\/.*\.(png|jpe?g|gif|webp)$/i;
const MAX_PASTE_LENGTH = 20_000;
const WORD = /(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\])+/g;
const QUOTING = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)/g;

/** Read by the client, since the engine may be on another machine. The engine validates the content. */
export function readImageFile(file: string): Image {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw new UsageError(`There is no file ${file} to attach.`);
    refuseLarge(file, stats.size);
    return { name: path.basename(file), base64: readFileSync(file).toString("base64") };
  } catch (error) {
    throw error instanceof Failure ? error : new UsageError(`${file} cannot be read: ${messageOf(error)}`);
  }
}

export function refuseLarge(name: string, bytes: number): void {
  if (bytes > MAX_IMAGE_BYTES)
    throw new UsageError(`${name} is over ${MAX_IMAGE_BYTES / 1e6} MB. Crop it, or save it as a JPEG.`);
}

/**
 * A terminal delivers dropped files as a paste of their paths: quoted, escaped, as `file:` addresses or bare.
 * Returns them if the paste holds images that exist, and nothing else.
 */
export function droppedImages(paste: string, exists: (file: string) => boolean): string[] {
  if (paste.length > MAX_PASTE_LENGTH) return [];
  // The narrow space in the name of a macOS screenshot comes unescaped.
  const words = (paste.replaceAll("\u202f", "\0").match(WORD) ?? []).map((word) =>
    unquoted(word).replaceAll("\0", "\u202f"),
  );
  const lines = paste.trim().split("\n");
  const candidates = [words, lines].map((parts) => parts.map(pathOf));
  return candidates.find((files) => files.every((file) => IMAGE_PATH.test(file) && exists(file))) ?? [];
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
