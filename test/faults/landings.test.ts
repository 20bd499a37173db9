import { expect, test } from "vitest";
import { landAtRandom } from "./landings.ts";

test("whatever the checkout holds and whatever fails, it is fully landed or byte for byte as it was", async () => {
  const seen = await landAtRandom(15, 60);
  expect(Object.keys(seen).sort()).toEqual([
    "failed",
    "killed, and edited since",
    "killed, and finished",
    "killed, and rolled back",
    "landed",
    "refused",
  ]);
}, 300_000);
