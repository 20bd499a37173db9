import { expect, test } from "vitest";
import { attempt, CHECK, FILES, GOAL, race, RIGHT, testsOf, WRONG } from "../attempts/support.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("attempts are compared side by side, and the one that is picked is reviewed like any task", async () => {
  const script = race({
    1: attempt({ "abs.js": WRONG }),
    2: attempt({ "abs.js": RIGHT, "test/negative.test.js": testsOf([-7, 7]) }),
  });
  const world = await createWorld({ files: FILES, script });
  await world.json("run", GOAL, "--attempts", "2", "--check", CHECK);
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("your pick");
  await ui.step("task.pick", /Attempt 2 is first[^]*2 +abs\.js +│ +1 +abs\.js/);
  await ui.step("task.pick", "Pick attempt 2 (verified)");
  await ui.reply("dialog.yes", /Check passed[^]*✓ Its new tests/);
  await ui.step("changes.prove", "t1's new tests: fail without it.");
  expect(await world.json("status", "t1")).toMatchObject({ state: "done", verified: true });
});
