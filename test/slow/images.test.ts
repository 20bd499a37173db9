import { createCipheriv } from "node:crypto";
import sharp from "sharp";
import { expect, test } from "vitest";
import { setUp } from "../context/harness.ts";

const imagesIn = ({ body }) => JSON.stringify(body.messages).split('"type":"image"').length - 1;

test("large images never take a request past 20 MB", async () => {
  const noise = createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(
    Buffer.alloc(3 * 570 ** 2),
  );
  const png = await sharp(noise, { raw: { width: 570, height: 570, channels: 3 } })
    .png()
    .toBuffer();
  const names = Array.from({ length: 20 }, (_, index) => `${"./".repeat(index)}a.png`);
  const turns = [0, 5, 10, 15].map((from) => ({
    calls: names.slice(from, from + 5).map((path) => ({ name: "read", input: { path } })),
  }));
  const engine = await setUp({ files: { "a.png": png }, turns });
  expect(await engine.run("work")).toMatchObject({ state: "done" });
  expect(engine.model.requests.map(imagesIn)).toEqual([0, 4, 8, 12, 12, 4]);
  expect(await engine.windows()).toEqual(["start", "context-full"]);
  expect(engine.prompt()).toContain("can hold no more images");
});
