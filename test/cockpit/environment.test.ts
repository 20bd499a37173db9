import { expect, test } from "vitest";
import { call } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("the first run offers an initializer, and what it finds is accepted and committed", async () => {
  const check = "test -f README.md";
  const world = await createWorld({
    plays: { "Work out": [call("environment", { check, reason: "It is all that there is." })] },
  });
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("Press E to have an agent work out the check.");
  await ui.step("environment.initializer", /Have an agent work out[^]*Check: none/);
  await ui.reply("dialog.yes", /Started t1|asks to change the environment/);
  await ui.see(/Check: test -f README.md[^]*the check passes/);
  await ui.reply("inbox.allow", /Commit it to agent.config.json/);
  await ui.reply("dialog.no", /^(?![^]*Commit it to)/);
  await ui.step("environment.commit", /Commit it to agent.config.json/);
  await ui.reply("dialog.yes", /Committed agent.config.json on main/);
  expect(JSON.parse(world.git("show", "HEAD:agent.config.json"))).toEqual({ check });
});
