import { isUtf8 } from "node:buffer";

/** A file's text, and the way back to its bytes: `encode(text)` gives exactly the bytes that were decoded. */
export interface DecodedText {
  /** Without the byte order mark. */
  text: string;
  encoding: string;
  /** Null when the encoding cannot hold a character of the text. */
  encode: (text: string) => Buffer | null;
}

const UTF8_MARK = Buffer.from([0xef, 0xbb, 0xbf]);
// Seen through Latin-1: a run of well-formed UTF-8 sequences of two to four bytes, or one stray high byte.
const UTF8_RUN =
  /(?:[\xc2-\xdf][\x80-\xbf]|\xe0[\xa0-\xbf][\x80-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]{2}|\xed[\x80-\x9f][\x80-\xbf]|\xf0[\x90-\xbf][\x80-\xbf]{2}|[\xf1-\xf3][\x80-\xbf]{3}|\xf4[\x80-\x8f][\x80-\xbf]{2})+/;
const RUN_OR_STRAY = new RegExp(`(${UTF8_RUN.source})|[\\x80-\\xff]`, "g");
const STRAY_BASE = 0xdc00;

export function decodeText(bytes: Buffer): DecodedText {
  const mark = bytes.length % 2 === 0 ? bytes.toString("hex", 0, 2) : "";
  if (mark === "fffe" || mark === "feff") {
    const ordered = (buffer: Buffer): Buffer => (mark === "feff" ? Buffer.from(buffer).swap16() : buffer);
    return {
      text: ordered(bytes).toString("utf16le", 2),
      encoding: "UTF-16",
      encode: (text) => ordered(Buffer.from(`\ufeff${text}`, "utf16le")),
    };
  }
  const prefix = bytes.subarray(0, UTF8_MARK.equals(bytes.subarray(0, 3)) ? 3 : 0);
  const body = bytes.subarray(prefix.length);
  if (isUtf8(body)) {
    return {
      text: body.toString(),
      encoding: "UTF-8",
      encode: (text) => Buffer.concat([prefix, Buffer.from(text)]),
    };
  }
  if (UTF8_RUN.test(bytes.toString("latin1"))) return decodeDamagedUtf8(prefix, body);
  return {
    text: body.toString("latin1"),
    encoding: "Latin-1",
    encode: (text) => (/[^\x00-\xff]/.test(text) ? null : Buffer.from(text, "latin1")),
  };
}

/** Each stray byte travels as a lone surrogate, so that it is written back as it was. */
function decodeDamagedUtf8(prefix: Buffer, body: Buffer): DecodedText {
  const text = body
    .toString("latin1")
    .replace(RUN_OR_STRAY, (match, run: string | undefined) =>
      run ? Buffer.from(run, "latin1").toString() : String.fromCharCode(STRAY_BASE + match.charCodeAt(0)),
    );
  const encode = (changed: string): Buffer => {
    const parts = changed.split(/([\udc80-\udcff])/u);
    const bytes = parts.map((part, i) =>
      i % 2 ? Buffer.of(part.charCodeAt(0) - STRAY_BASE) : Buffer.from(part),
    );
    return Buffer.concat([prefix, ...bytes]);
  };
  return { text, encoding: "UTF-8", encode };
}

/** For a file that is only read: with LF line ends, whatever its encoding. */
export function plainText(bytes: Buffer): string {
  return decodeText(bytes).text.replace(/\r\n?/g, "\n");
}
