import { writeFileSync } from "node:fs";
import { test } from "vitest";
import { say } from "../../src/standin/script.ts";
import { createWorld, PROGRAM } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("a key that was typed before the first frame acts, and the bundle wraps Ink's own text", async () => {
  const world = await createWorld({ plays: { work: [say("All done.")] } });
  await world.json("run", "work");
  const go = `${world.folder}/go`;
  const late = `printf ready:; until [ -e '${go}' ]; do sleep 0.05; done; exec '${process.execPath}' '${PROGRAM}'`;
  const ui = openCockpit(world, { cols: 80, rows: 24 }, ["--version"]);
  await ui.see("[exit 0]");
  ui.tmux("respawn-pane", "-k", "-c", world.repo, "sh", "-c", late);
  await ui.see("ready:");
  await ui.write(":", "ready::");
  writeFileSync(go, "");
  await ui.see("Enter run");

  ui.resize(24, 6);
  await ui.see(/^The cockpit needs a\nwindow of/);
});
