import { expect, test } from "vitest";
import { playHistories } from "./rewrites.ts";

test("random rewrites keep agents' lines attributed, and credit none wrongly", async () => {
  const { agentLines, attributed, wrong } = await playHistories([1, 2, 3], 6);
  expect(wrong).toEqual([]);
  expect(agentLines).toBeGreaterThan(100);
  expect(attributed / agentLines).toBeGreaterThanOrEqual(0.95);
});
