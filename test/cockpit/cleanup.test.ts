import { expect, test } from "vitest";
import { bash } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("tasks are archived, shown again and removed, and their space is freed", async () => {
  const world = await createWorld({ plays: { First: [bash("echo 1 > a")], Second: [bash("echo 2 > b")] } });
  const engine = direct(world);
  const first = await engine.run("First");
  await engine.run("Second");
  const ui = openCockpit(world, { cols: 120, rows: 40 });
  await ui.see("t2 Second");

  await ui.step("tidy.archive", "Archived t2.");
  await ui.seeNo("t2 Second");
  await ui.step("tidy.archived", /Archived[^]*t2 Second/);
  await ui.step("tidy.archived", "are hidden");

  await ui.step("tidy.gc", /Would remove t1's workspace \(\d+ KB\)/);
  await ui.reply("y", /Freed \d+ KB/);
  ui.press("Escape");
  await ui.seeNo("Freed");
  await ui.step("tidy.remove", /Remove t1 First\?[^]*Kept: the branch/);
  await ui.reply("y", /No open tasks/);
  expect(world.git("rev-parse", first.branch)).toBe(first.commit);
  expect(await engine.request("task.list", { archived: true })).toMatchObject([{ id: "t2", archived: true }]);

  // Nothing asks the engine to look.
  const third = await engine.run("Second, again");
  await ui.see("t3 Second");
  world.git("merge", third.branch);
  await ui.see("No open tasks");
});
