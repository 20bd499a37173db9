// An image that the model service refuses would stay in the history and fail every later request.
import { crc32, inflateSync } from "node:zlib";

const MAX_SIDE = 8000;

type Size = [width: number, height: number];

/**
 * `measure` checks the whole file, where a library for image sizes would only read its header.
 * It returns null or throws when that is damaged or cut short.
 */
const FORMATS: { mediaType: string; magic: RegExp; measure: (bytes: Buffer) => Size | null }[] = [
  { mediaType: "image/png", magic: /^\x89PNG\r\n\x1a\n/, measure: measurePng },
  { mediaType: "image/jpeg", magic: /^\xff\xd8\xff/, measure: measureJpeg },
  { mediaType: "image/gif", magic: /^GIF8[79]a/, measure: measureGif },
  { mediaType: "image/webp", magic: /^RIFF[^]{4}WEBP/, measure: measureWebp },
];

function formatOf(bytes: Buffer): (typeof FORMATS)[number] | undefined {
  return FORMATS.find(({ magic }) => magic.test(bytes.toString("latin1", 0, 12)));
}

export function isImage(start: Buffer): boolean {
  return formatOf(start) !== undefined;
}

/** What a whole image file holds, or what keeps it from being shown. */
export function inspectImage(bytes: Buffer): { mediaType: string; size: Size } | { problem: string } {
  const format = formatOf(bytes);
  let size: Size | null;
  try {
    size = format?.measure(bytes) ?? null;
  } catch {
    size = null;
  }
  if (!format || !size || size.includes(0)) return { problem: "is a damaged or incomplete image." };
  return Math.max(...size) > MAX_SIDE
    ? { problem: `is ${size.join("x")} pixels, and the limit is ${MAX_SIDE} a side. Use a smaller copy.` }
    : { mediaType: format.mediaType, size };
}

/** Viewers skip an optional chunk of a PNG whose checksum is wrong, and the model service may not. */
export function withoutBrokenExtras(bytes: Buffer): Buffer {
  if (bytes.toString("latin1", 1, 4) !== "PNG") return bytes;
  const kept = [bytes.subarray(0, 8)];
  for (let at = 8; at + 12 <= bytes.length && kept.at(-1)?.toString("latin1", 4, 8) !== "IEND";) {
    const chunk = bytes.subarray(at, (at += 12 + bytes.readUInt32BE(at)));
    const isOptional = /^[a-z]/.test(chunk.toString("latin1", 4, 5));
    if (!isOptional || chunk.readUInt32BE(chunk.length - 4) === crc32(chunk.subarray(4, -4)))
      kept.push(chunk);
  }
  return Buffer.concat(kept);
}

function measurePng(bytes: Buffer): Size | null {
  if (bytes.toString("latin1", 12, 16) !== "IHDR") return null;
  const [width, height] = [bytes.readUInt32BE(16), bytes.readUInt32BE(20)];
  if (Math.max(width, height) > MAX_SIDE) return [width, height];
  const data: Buffer[] = [];
  for (let at = 8, type = ""; type !== "IEND";) {
    const end = at + 8 + bytes.readUInt32BE(at);
    if (bytes.readUInt32BE(end) !== crc32(bytes.subarray(at + 4, end))) return null;
    type = bytes.toString("latin1", at + 4, at + 8);
    if (type === "IDAT") data.push(bytes.subarray(at + 8, end));
    at = end + 4;
  }
  const channels = [1, 0, 3, 1, 2, 0, 4][bytes.readUInt8(25)];
  if (!channels) return null;
  const needed = height * (1 + Math.ceil((width * channels * Math.min(bytes.readUInt8(24), 16)) / 8));
  // Interlacing adds a few bytes for each row.
  const pixels = inflateSync(Buffer.concat(data), { maxOutputLength: needed + 8 * height + 64 });
  return pixels.length >= needed ? [width, height] : null;
}

function measureJpeg(bytes: Buffer): Size | null {
  const [BASELINE, PROGRESSIVE, END, SCAN] = [0xc0, 0xc2, 0xd9, 0xda];
  let size: Size | null = null;
  let scanned = false;
  for (let at = 2; ;) {
    // Between segments lie only a scan's data, where 0xff is followed by 0 or a restart marker.
    if (scanned) at = bytes.indexOf(0xff, at);
    if (bytes.readUInt8(at) !== 0xff) return null;
    const marker = bytes.readUInt8(at + 1);
    if (marker === END) return scanned ? size : null;
    if (marker === 0xff || marker === 0 || (marker >= 0xd0 && marker <= 0xd7)) {
      at += marker === 0xff ? 1 : 2;
      continue;
    }
    if (marker < BASELINE) return null;
    if (marker <= PROGRESSIVE) size = [bytes.readUInt16BE(at + 7), bytes.readUInt16BE(at + 5)];
    scanned ||= marker === SCAN;
    at += 2 + bytes.readUInt16BE(at + 2);
  }
}

function measureGif(bytes: Buffer): Size | null {
  const [EXTENSION, FRAME, END] = [0x21, 0x2c, 0x3b];
  const paletteAt = (at: number): number => {
    const flags = bytes.readUInt8(at);
    return flags & 0x80 ? 6 << (flags & 7) : 0;
  };
  let hasFrame = false;
  for (let at = 13 + paletteAt(10); ; at++) {
    const kind = bytes.readUInt8(at);
    if (kind === END) return hasFrame ? [bytes.readUInt16LE(6), bytes.readUInt16LE(8)] : null;
    if (kind !== EXTENSION && kind !== FRAME) return null;
    hasFrame ||= kind === FRAME;
    at += kind === FRAME ? 11 + paletteAt(at + 9) : 2;
    while (bytes.readUInt8(at) > 0) at += 1 + bytes.readUInt8(at);
  }
}

function measureWebp(bytes: Buffer): Size | null {
  const end = 8 + bytes.readUInt32LE(4);
  let size: Size | null = null;
  let hasFrame = false;
  let at = 12;
  while (at < end) {
    const type = bytes.toString("latin1", at, at + 4);
    const length = bytes.readUInt32LE(at + 4);
    const body = bytes.subarray(at + 8, at + 8 + length);
    if (type === "VP8X") size = [body.readUIntLE(4, 3) + 1, body.readUIntLE(7, 3) + 1];
    if (type === "VP8 ") {
      if (body.toString("hex", 3, 6) !== "9d012a") return null;
      size ??= [body.readUInt16LE(6) & 0x3fff, body.readUInt16LE(8) & 0x3fff];
    }
    if (type === "VP8L") {
      if (body[0] !== 0x2f) return null;
      size ??= [(body.readUInt32LE(1) & 0x3fff) + 1, ((body.readUInt32LE(1) >> 14) & 0x3fff) + 1];
    }
    hasFrame ||= ["VP8 ", "VP8L", "ANMF"].includes(type);
    at += 8 + length + (length % 2);
  }
  return hasFrame && at === end && end <= bytes.length ? size : null;
}
