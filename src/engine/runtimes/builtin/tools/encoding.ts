// How `read`, `edit` and `write` treat a file's bytes. Only UTF-8, and UTF-16 with a byte order mark, can be told
// from the bytes. Any other encoding would be a guess, so there the tools trust ASCII alone.
import { isUtf8 } from "node:buffer";

const UTF8_BOM = Buffer.from([0xef, 0xbb, 0xbf]);
/** Switches ISO-2022-JP to two-byte characters. All its bytes are ASCII, so it would pass for UTF-8. */
const KANJI_ESCAPE = "\x1b$B";
const NOT_ASCII = /[\x1b\x80-\uffff]/g;

export const HOW_TO_CONVERT =
  "Find out its encoding, and change it with a command that names it, such as iconv or a Python script.";

export interface FileText {
  encoding: "UTF-8" | "UTF-16" | "unknown";
  /** Without the byte order mark. In an unknown encoding, each character stands for one byte. */
  text: string;
  /** Gives back exactly the bytes that were decoded, for `text`. */
  encode: (text: string) => Buffer;
}

export function decodeFile(bytes: Buffer): FileText {
  const start = bytes.length % 2 === 0 ? bytes.toString("hex", 0, 2) : "";
  if (start === "fffe" || start === "feff") {
    const ordered = (buffer: Buffer): Buffer => (start === "feff" ? Buffer.from(buffer).swap16() : buffer);
    return {
      encoding: "UTF-16",
      text: ordered(bytes).toString("utf16le", 2),
      encode: (text) => ordered(Buffer.from(`\ufeff${text}`, "utf16le")),
    };
  }
  if (!isUtf8(bytes) || bytes.includes(KANJI_ESCAPE))
    return {
      encoding: "unknown",
      text: bytes.toString("latin1"),
      encode: (text) => Buffer.from(text, "latin1"),
    };
  const bom = bytes.subarray(0, UTF8_BOM.equals(bytes.subarray(0, 3)) ? 3 : 0);
  return {
    encoding: "UTF-8",
    text: bytes.toString("utf8", bom.length),
    encode: (text) => Buffer.concat([bom, Buffer.from(text)]),
  };
}

/** For bytes that were cut at a size limit: drops a last character that the cut may have split. */
export function withoutLastCharacter(bytes: Buffer): Buffer {
  if (/^(fffe|feff)$/.test(bytes.toString("hex", 0, 2))) return bytes;
  const last = /[\xc0-\xff][\x80-\xbf]{0,2}$/.exec(bytes.subarray(-3).toString("latin1"))?.[0] ?? "";
  return bytes.subarray(0, bytes.length - last.length);
}

export function isAscii(text: string): boolean {
  return text.search(NOT_ASCII) < 0;
}

/** For text in an unknown encoding. The brackets are not ASCII, so `edit` and `write` refuse a copy of them. */
export function withBytesInHex(text: string): string {
  return text.replace(NOT_ASCII, (byte) => `‹${byte.charCodeAt(0).toString(16).toUpperCase()}›`);
}

/**
 * Whether the ASCII byte at `offset` is a character of its own, whatever the encoding. In Shift-JIS, GBK and Big5,
 * a byte from 0x30 up can be the second half of a character. In ISO-2022-JP, any after an escape on its line can.
 */
export function startsCharacter(text: string, offset: number): boolean {
  const line = text.slice(text.lastIndexOf("\n", offset) + 1, offset);
  return !line.includes("\x1b") && (isAscii(line.slice(-1)) || text.charCodeAt(offset) < 0x30);
}
