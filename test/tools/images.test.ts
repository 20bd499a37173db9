import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { inspectImage } from "../../src/engine/services/model/images.ts";
import { workspace } from "./workspace.ts";

const sample = (name: string) => readFileSync(new URL(`images/${name}`, import.meta.url));

test.each([
  ["plain.png", "image/png"],
  ["one-bit.png", "image/png"],
  ["baseline.jpg", "image/jpeg"],
  ["progressive.jpg", "image/jpeg"],
  ["animated.gif", "image/gif"],
  ["lossy.webp", "image/webp"],
  ["lossless.webp", "image/webp"],
  ["animated.webp", "image/webp"],
])("%s is accepted whole, and refused wherever it is cut", (name, mediaType) => {
  const bytes = sample(name);
  expect(inspectImage(bytes)).toEqual({ mediaType, size: [12, 7] });
  for (let length = 0; length < bytes.length; length++)
    expect(inspectImage(bytes.subarray(0, length)), `${length} bytes`).toHaveProperty("problem");
});

test("a PNG with any byte changed is refused", () => {
  const bytes = sample("plain.png");
  for (let at = 0; at < bytes.length; at++) {
    const changed = Buffer.from(bytes);
    changed[at] ^= 0x10;
    expect(inspectImage(changed), `byte ${at}`).toHaveProperty("problem");
  }
});

test("read goes by a file's content, and keeps to the model service's limits", async () => {
  const { sh, use, failure } = await workspace("echo text > text.png");
  await sh("cat > picture; { cat picture; head -c 4000000 /dev/zero; } > large", sample("baseline.jpg"));
  await sh("cat > wide", sample("too-wide.png"));
  expect(await use("read", { path: "picture" })).toEqual({
    text: "picture, 12x7 pixels.",
    image: { mediaType: "image/jpeg", base64: sample("baseline.jpg").toString("base64") },
  });
  expect(await use("read", { path: "text.png" })).toBe("1\ttext");
  expect(await failure("read", { path: "large" })).toMatch(/more than 3.75 MB/);
  expect(await failure("read", { path: "wide" })).toMatch(/8001x1 pixels/);
});
