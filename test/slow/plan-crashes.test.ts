import { test } from "vitest";
import { crashThroughBigPlan } from "../program/big-plan-run.ts";

test.each([2, 3, 4, 5])(
  "30 subtasks end in the same tree, with nothing merged twice, when the engine is killed 30 times (seed %i)",
  (seed) => crashThroughBigPlan({ seed, kills: 30 }),
);
