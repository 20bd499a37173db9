import { describe, expect, test } from "vitest";
import { availableBackends } from "../sandbox/available.ts";
import { createWorld } from "../support/world.ts";

describe.each(await availableBackends())("on %s", (backend) => {
  test("without a terminal, the demo runs through and leaves the person's state alone", async () => {
    const world = await createWorld({ backend });
    const { code, stdout } = await world.pitwall(["demo"], { env: { ANTHROPIC_API_KEY: "" } });
    expect([code, stdout.match(/done, verified/g)?.length]).toEqual([0, 5]);
    expect(stdout).toContain("Attempt 2 is first: attempt 1 fails the new tests of 2.");
    expect(stdout).toContain("3 of 3 subtasks done");
    expect(stdout).toContain("the model is scripted");
    expect([await world.json("status", "--all"), world.model.requests]).toEqual([[], []]);
  });
});
