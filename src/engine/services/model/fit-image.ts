// Makes an image fit for every model service. One that is refused would stay in the history and fail every later request.
import { crc32 } from "node:zlib";
import type { Metadata, OutputInfo, Sharp } from "sharp";
import { Mutex } from "../../base/locks.ts";
import type { EncodedImage } from "./messages.ts";

/** Anthropic's limit once a request holds more than 20 images, which a session may come to at any time. */
const MAX_SIDE = 2000;
/** Every request repeats a session's images, and some services take only 20 MB in all. */
const MAX_BYTES = 1_000_000;

/** A small file can stand for gigabytes of pixels. Plain PNG and JPEG are decoded a strip at a time, and the rest whole. */
const MAX_MEGAPIXELS = { inStrips: 250, whole: 50 };
const MAX_DECODED_SIDE = 65_535;

const MAGIC = /^(\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF[^]{4}WEBP)/;

/** Decoding shares Node's few threads with the file system, and each image takes memory. */
const decoding = new Mutex();

export interface FittedImage {
  image: EncodedImage;
  /** As in "4000x3000 pixels, scaled to 2000x1500". */
  size: string;
  /** Only for an image so tall that it is easier to read in parts. `last` is the last row that is shown. */
  rows?: { last: number; all: number };
}

/** `problem` completes a sentence that starts with the image's name. */
type Fitting = FittedImage | { problem: string };

export function isImage(start: Buffer): boolean {
  return MAGIC.test(start.toString("latin1", 0, 12));
}

/** Of a tall image, `firstRow` (from 1) chooses a part in place of the whole. */
export async function fitImage(bytes: Buffer, firstRow?: number): Promise<Fitting> {
  // This also keeps bytes from the library's other decoders, such as SVG's.
  if (!isImage(bytes)) return { problem: "is not a PNG, JPEG, GIF or WebP image." };
  const { default: sharp } = await import("sharp");
  sharp.cache(false);
  const source = sharp(bytes, { autoOrient: true, limitInputPixels: false });
  return decoding
    .run(() => fit(source, bytes, firstRow))
    .catch(() => ({ problem: "is a damaged or incomplete image." }));
}

export async function isBlank({ base64 }: EncodedImage): Promise<boolean> {
  const { default: sharp } = await import("sharp");
  const { channels } = await sharp(Buffer.from(base64, "base64")).stats();
  return channels.every(({ min, max }) => min === max);
}

async function fit(source: Sharp, bytes: Buffer, firstRow: number | undefined): Promise<Fitting> {
  const metadata = await source.metadata();
  const { width, height } = metadata.autoOrient;
  const original = `${width}x${height} pixels`;
  const limit = MAX_MEGAPIXELS[isDecodedInStrips(metadata) ? "inStrips" : "whole"];
  if (width * height > limit * 1e6 || Math.max(width, height) > MAX_DECODED_SIDE)
    return {
      problem: `is ${original}, too many to scale down: the limit is ${limit} million, and ${MAX_DECODED_SIDE} a side. Use a smaller copy.`,
    };

  // To cut a part from a rotated image, the library would decode all of it at once.
  const isTall = height > Math.max(MAX_SIDE, 2 * width) && (metadata.orientation ?? 1) === 1;
  const top = isTall && firstRow ? firstRow - 1 : 0;
  if (top >= height) return { problem: `has only ${height} rows of pixels.` };
  const shown = isTall && firstRow ? Math.min(Math.max(MAX_SIDE, width), height - top) : height;
  if (shown < height) source.extract({ left: 0, top, width, height: shown });

  // Even an image that fits is decoded, since only that shows damage.
  const pixels = await within(source, MAX_SIDE).raw().toBuffer({ resolveWithObject: true });
  const { data, info } =
    Math.max(width, height) <= MAX_SIDE && canGoAsItIs(bytes, metadata)
      ? { data: bytes, info: metadata }
      : await encode(pixels, metadata.format === "jpeg");
  const part = shown < height ? `, rows ${top + 1} to ${top + shown}` : "";
  const isScaled = info.width < width || info.height < shown;
  return {
    image: { mediaType: `image/${info.format}`, base64: data.toString("base64") },
    size: `${original}${part}${isScaled ? `, scaled to ${info.width}x${info.height}` : ""}`,
    ...(isTall && { rows: { last: top + shown, all: height } }),
  };
}

function within(image: Sharp, side: number): Sharp {
  return image.resize(side, side, { fit: "inside", withoutEnlargement: true });
}

function isDecodedInStrips({ format, isProgressive }: Metadata): boolean {
  return (format === "png" || format === "jpeg") && !isProgressive;
}

/** Services ignore EXIF rotation. Gemini takes no GIF, and OpenAI no animation. */
function canGoAsItIs(bytes: Buffer, { format, orientation = 1, pages = 1, space }: Metadata): boolean {
  if (bytes.length > MAX_BYTES || orientation > 1 || pages > 1 || space === "cmyk") return false;
  return format === "png" ? hasSoundChunks(bytes) : format !== "gif";
}

/** The decoder overlooks a missing end, and a wrong checksum outside the pixels. A service may not. */
function hasSoundChunks(png: Buffer): boolean {
  for (let at = 8; at + 12 <= png.length;) {
    const chunk = png.subarray(at + 4, (at += 12 + png.readUInt32BE(at)));
    if (at > png.length || chunk.readUInt32BE(chunk.length - 4) !== crc32(chunk.subarray(0, -4)))
      return false;
    if (chunk.toString("latin1", 0, 4) === "IEND") return true;
  }
  return false;
}

interface Pixels {
  data: Buffer;
  info: OutputInfo;
}

/** Without loss if that fits. Then with fewer colours where there is transparency to keep, or as JPEG, and then smaller. */
async function encode(
  { data, info: { width, height, channels } }: Pixels,
  isPhoto: boolean,
): Promise<Pixels> {
  const { default: sharp } = await import("sharp");
  const image = (): Sharp => sharp(data, { raw: { width, height, channels } });
  const lossless = isPhoto ? undefined : await image().png().toBuffer({ resolveWithObject: true });
  if (lossless && lossless.data.length <= MAX_BYTES) return lossless;
  const isOpaque = channels < 4 || (await image().stats()).isOpaque;
  for (let side = Math.max(width, height); ; side = Math.floor(side * 0.75)) {
    const scaled = within(image(), side);
    const lossy = isOpaque ? scaled.jpeg({ quality: 85 }) : scaled.png({ palette: true, effort: 1 });
    const encoded = await lossy.toBuffer({ resolveWithObject: true });
    if (encoded.data.length <= MAX_BYTES) return encoded;
  }
}
