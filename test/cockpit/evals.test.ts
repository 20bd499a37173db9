import { expect, test } from "vitest";
import { AGENT_FILE, LESSON, worldWithProposal } from "../evals/proposal.ts";
import { openCockpit } from "./session.ts";

test("a proposal is tried from its rating, and the run leads to each agent's work", async () => {
  const { world, addCases } = await worldWithProposal();
  addCases();
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("That is all.");
  await ui.step("code.ratings", "Enter accept or reject");
  await ui.step("read.open", "● try");
  await ui.step("dialog.send", /Start this run\?[^]*about \$/);
  await ui.reply("dialog.yes", /Eval run r1/);
  await ui.see(/\+100 points[^]*Decide +● reject/);
  expect(world.read(AGENT_FILE)).not.toContain(LESSON);
  await ui.write(" ", "● accept");
  await ui.step("dialog.send", "It is what r1 tried");
  expect(world.read(AGENT_FILE)).toContain(LESSON);

  await ui.step("code.evals", "quick (proposed) solved 1 of 1");
  await ui.write("G", "Enter open r1");
  await ui.step("read.open", /double +✗ failed +✓ solved/);
  await ui.write("G", "Enter this case's results");
  await ui.step("read.open", "It changed nothing.");
  await ui.step("read.open", /1 Conversation[^]*That is all\./);
});
