import { expect, test } from "vitest";
import { bash } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("one key raises a used-up budget by the amount that the footer names, and resumes the task", async () => {
  // A little over $12 a turn.
  const prices = { "claude-opus-5-6": { input: 1, output: 12_000, cacheRead: 0.1, cacheWrite: 1.25 } };
  const world = await createWorld({
    config: { model: { prices } },
    script: ({ turn }) => bash(`echo ${turn}`, "word".repeat(1000)),
  });
  await world.json("run", "work");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("> raise budget to $44.00");
  await ui.step("view.cost", "Tokens and cache");
  await ui.step("task.raise", "Resumed t1, with a budget of $44.00.");
  expect((await world.json("wait", "t1")).reason).toContain("of $44.00");
  expect(world.requests()).toHaveLength(4);
});
