import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import writeFileAtomic from "write-file-atomic";
import { UsageError } from "../../protocol/failure.ts";
import { decodeText } from "./encoding.ts";

/** Writes a file atomically. A symlink stays one, and without `mode` the file keeps its permissions. */
export function replaceFile(file: string, content: Buffer | string, mode?: number): void {
  mkdirSync(path.dirname(file), { recursive: true });
  // The library's own write ignores a short count, and would put a truncated file in place on a full disk.
  writeFileAtomic.sync(file, "", { mode, tmpfileCreated: (draft) => writeFileSync(draft, content) });
}

/** Edits a text file, which need not exist, and keeps its byte order mark. Refuses one that decoding would change. */
export function editTextFile(file: string, edit: (text: string) => string): void {
  const bytes = existsSync(file) ? readFileSync(file) : Buffer.alloc(0);
  const text = decodeText(bytes);
  if (!encodeLike(bytes, text).equals(bytes)) {
    throw new UsageError(
      `${file} is not valid UTF-8 or UTF-16, and rewriting it would corrupt it, so it is unchanged. Save it as UTF-8.`,
    );
  }
  replaceFile(file, encodeLike(bytes, edit(text)));
}

function encodeLike(original: Buffer, text: string): Buffer {
  const encoding = getBOMEncoding(original);
  if (encoding === null) return Buffer.from(text);
  const marked = Buffer.from(`\ufeff${text}`, encoding === "utf-8" ? "utf8" : "utf16le");
  return encoding === "utf-16be" ? marked.swap16() : marked;
}
