import fc from "fast-check";
import { test } from "vitest";
import { survivesAnything } from "../context/ordeal.ts";

test("no long run of replies, faults and steering gets a request refused or a task stuck", async () => {
  const seed = Number(process.env.SEED ?? 1);
  await fc.assert(survivesAnything(50), { seed, numRuns: 60, interruptAfterTimeLimit: 25 * 60_000 });
});
