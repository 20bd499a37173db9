import { describe, test } from "vitest";
import { expectFinished, startBigPlan } from "../program/big-plan-run.ts";

describe("30 subtasks on 4 workers", { timeout: 600_000 }, () => {
  test("get past a conflict, a regression, a false claim and a stuck agent, and no commit fails a check", async () => {
    await expectFinished(await startBigPlan());
  });
});
