import { encode } from "uqr";
import { expect, test } from "vitest";
import { createWorld } from "../support/world.ts";

test("`pitwall remote` draws its link as a QR code, and refuses a wrong address in words", async () => {
  const world = await createWorld();
  const { stdout, stderr } = await world.pitwall(["remote", "--port", "0"]);
  const [code, words] = stdout.split("\n\n");
  // Without colours the glyphs are the light modules.
  const dark = code
    .split("\n")
    .flatMap((line) => ["▄ ", "▀ "].map((glyphs) => [...line].map((glyph) => glyphs.includes(glyph))));
  expect(dark.slice(0, -1)).toEqual(encode(words.split("\n")[0], { border: 2 }).data);
  expect(stderr).toContain("Only this machine can open the page.");
  expect((await world.pitwall(["remote", "status"])).stdout).toMatch(
    /is on, at http.*\n +d1 .* link not opened yet/,
  );

  for (const [flags, message] of [
    [["--port", "http"], /A port is a whole number/],
    [["--host", "http://localhost"], /with no scheme/],
    [["--cert", "cert.pem"], /both --cert and --key/],
    [["revoke"], /Name one device/],
    [["stop"], /too many arguments|unknown command/],
  ]) {
    expect(await world.pitwall(["remote", ...flags])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(message),
    });
  }
  expect(await world.json("remote", "off")).toMatchObject({ on: false, devices: [{ id: "d1" }] });
});
