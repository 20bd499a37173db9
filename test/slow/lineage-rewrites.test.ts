import { expect, test } from "vitest";
import { playHistories } from "../lineage/rewrites.ts";

/** In these, a person's lone common line is also half of a short change of an agent's. */
const HARD_SEEDS = [106, 110, 113, 122, 127];
const SEEDS = [...HARD_SEEDS, ...Array.from({ length: 25 }, (_, index) => 200 + index)];

test("thirty random histories keep agents' lines attributed, and credit none wrongly", async () => {
  const { agentLines, attributed, personLines, wrong } = await playHistories(SEEDS, 6);
  console.log({ agentLines, attributed, personLines, wrong: wrong.length });
  expect(wrong).toEqual([]);
  expect(attributed / agentLines).toBeGreaterThanOrEqual(0.95);
});
