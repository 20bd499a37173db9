import { createCipheriv } from "node:crypto";
import { readFileSync } from "node:fs";
import { crc32 } from "node:zlib";
import sharp from "sharp";
import { expect, test } from "vitest";
import { fitImage } from "../../src/engine/services/model/fit-image.ts";
import { workspace } from "./workspace.ts";

const sample = (name: string) => readFileSync(new URL(`images/${name}`, import.meta.url));
const bytesOf = ({ image }) => Buffer.from(image.base64, "base64");
const pixelsOf = (bytes: Buffer) => sharp(bytes).raw().toBuffer();
const plain = (width: number, height: number, background: string) =>
  sharp({ create: { width, height, channels: 3, background } });

/** Seeded, and beyond compression. */
function noise(side: number, channels: 3 | 4) {
  const cipher = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16));
  const raw = { width: side, height: side, channels };
  return sharp(cipher.update(Buffer.alloc(side * side * channels)), { raw }).png({ compressionLevel: 0 });
}

test.each([
  ["plain.png", "image/png"],
  ["one-bit.png", "image/png"],
  ["baseline.jpg", "image/jpeg"],
  ["progressive.jpg", "image/jpeg"],
  ["lossy.webp", "image/webp"],
  ["lossless.webp", "image/webp"],
])("%s goes as it is, and never when it is cut short", async (name, mediaType) => {
  const bytes = sample(name);
  const image = { mediaType, base64: bytes.toString("base64") };
  expect(await fitImage(bytes)).toEqual({ image, size: "12x7 pixels" });
  for (let length = bytes.length - 1; length > 0; length -= 7) {
    const fitted = await fitImage(bytes.subarray(0, length));
    if ("problem" in fitted) continue;
    expect(bytesOf(fitted).toString("latin1"), `${length} bytes`).toMatch(/IEND....$/s);
    expect(await pixelsOf(bytesOf(fitted))).toEqual(await pixelsOf(bytes));
  }
});

test("a PNG with any byte changed is refused or mended", async () => {
  const bytes = sample("plain.png");
  for (let at = 0; at < bytes.length; at++) {
    const changed = Buffer.from(bytes);
    changed[at] ^= 0x10;
    const fitted = await fitImage(changed);
    if ("problem" in fitted) continue;
    expect(bytesOf(fitted), `byte ${at}`).not.toEqual(changed);
    expect(await pixelsOf(bytesOf(fitted))).toEqual(await pixelsOf(bytes));
  }
});

test.each(["animated.gif", "animated.webp"])("%s becomes its first frame", async (name) => {
  expect(await fitImage(sample(name))).toMatchObject({
    image: { mediaType: "image/png" },
    size: "12x7 pixels",
  });
});

test("a photo is turned as its EXIF says", async () => {
  const left = { input: await plain(20, 20, "white").png().toBuffer(), left: 0, top: 0 };
  const photo = plain(40, 20, "black").composite([left]).withMetadata({ orientation: 6 });
  const fitted = await fitImage(await photo.jpeg().toBuffer());
  expect(fitted).toMatchObject({ size: "20x40 pixels" });
  const pixels = await pixelsOf(bytesOf(fitted));
  expect([pixels[19 * 3] > 240, pixels.at(-20 * 3) < 15]).toEqual([true, true]);
});

test("too many bytes become fewer, and transparency stays", async () => {
  const opaque = await fitImage(await noise(1200, 3).toBuffer());
  const clear = await fitImage(await noise(600, 4).toBuffer());
  expect(opaque).toMatchObject({ image: { mediaType: "image/jpeg" } });
  expect(await sharp(bytesOf(clear)).stats()).toMatchObject({ isOpaque: false });
  for (const fitted of [opaque, clear]) expect(bytesOf(fitted).length).toBeLessThanOrEqual(1_000_000);
});

test("a small file that claims billions of pixels is refused by its header", async () => {
  const bomb = sample("plain.png");
  for (const at of [16, 20]) bomb.writeUInt32BE(60_000, at);
  bomb.writeUInt32BE(crc32(bomb.subarray(12, 29)), 29);
  expect(await fitImage(bomb)).toEqual({ problem: expect.stringContaining("60000x60000 pixels, too many") });
});

test("read goes by a file's content, scales an image, and shows a tall one in parts", async () => {
  const { sh, use, failure } = await workspace("echo text > text.png");
  await sh("cat > picture; { cat picture; head -c 4000000 /dev/zero; } > large", sample("baseline.jpg"));
  await sh("cat > wide", sample("too-wide.png"));
  await sh(
    "cat > tall",
    await plain(100, 4000, "black").extend({ bottom: 1000, background: "white" }).png().toBuffer(),
  );
  expect(await use("read", { path: "picture" })).toEqual({
    text: "picture, 12x7 pixels.",
    image: { mediaType: "image/jpeg", base64: sample("baseline.jpg").toString("base64") },
  });
  expect(await use("read", { path: "text.png" })).toBe("1\ttext");
  expect(bytesOf(await use("read", { path: "large" })).length).toBeLessThan(1000);
  expect(await use("read", { path: "wide" })).toMatchObject({
    text: "wide, 8001x1 pixels, scaled to 2000x1.",
  });

  expect((await use("read", { path: "tall" })).text).toMatch(
    /^tall, 100x5000 pixels, scaled to 40x2000.\n.*offset/,
  );
  expect((await use("read", { path: "tall", offset: 1 })).text).toBe(
    "tall, 100x5000 pixels, rows 1 to 2000.\n[There is more: go on with offset 2001.]",
  );
  const end = await use("read", { path: "tall", offset: 4001 });
  expect(end.text).toBe("tall, 100x5000 pixels, rows 4001 to 5000.");
  expect(new Set(await pixelsOf(bytesOf(end)))).toEqual(new Set([255]));
  expect(await failure("read", { path: "tall", offset: 5001 })).toBe("tall has only 5000 rows of pixels.");
});
