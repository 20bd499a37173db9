import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("an answer's reference opens, and its turn is forked from and rewound past", async () => {
  const steps = [bash("seq 101 140 > rows.txt"), say("It is in rows.txt:30."), say("Forked, then.")];
  const world = await createWorld({ plays: { work: steps } });
  await world.json("run", "work");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("It is in rows.txt:30.");
  await ui.step("go.zoom", "1 Conversation");
  await ui.see("It is in rows.txt:30.");
  await ui.step("read.code", /rows\.txt:30 in t1[^]*▌30 › 130/);
  await ui.step("go.close", "1 Conversation");

  await ui.step("task.fork", /Fork t1 from[^]*› 2 +It is in/);
  await ui.step("dialog.pick", "Fork t1 from turn 2");
  await ui.write("Go another way");
  await ui.step("dialog.send", /t2 Go another way[^]*Forked, then\.[^]*done/);

  await ui.step("task.rewind", "before you said: Go another way");
  await ui.write("before", "› before you said");
  await ui.step("dialog.pick", "Rewind t2 to turn 2");
  await ui.step("dialog.send", /went back to turn 2[^]*Say +Go another way/);
  expect(await world.json("status", "t1")).toMatchObject({ state: "done" });
});
