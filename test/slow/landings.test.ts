import { expect, test } from "vitest";
import { landAtRandom } from "../faults/landings.ts";

const SEED = Number(process.env.PITWALL_LANDING_SEED ?? 7);
const RUNS = Number(process.env.PITWALL_LANDING_RUNS ?? 250);

test("many landings on random checkouts, with random faults, are all or nothing", async () => {
  const seen = await landAtRandom(SEED, RUNS);
  console.log(seen);
  expect(seen.landed).toBeGreaterThan(0);
}, 3_600_000);
