import { expect, test } from "vitest";
import { createWorld, writeFiles } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("a command is taken over from Claude Code, and completes in the composer", async () => {
  const world = await createWorld();
  writeFiles(world.env.HOME, {
    ".claude/commands/git/review.md": `---\ndescription: Review ${"very ".repeat(20)}well\nargument-hint: [file]\n---\nLook hard at $1.`,
  });
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("No tasks yet");
  await ui.step("share.claude", /Take over 1 item[^]*\/git:review/);
  await ui.reply("y", /Took over from/);
  ui.press("Escape");
  await ui.seeNo("Took over");

  await ui.step("task.new", "New task");
  await ui.write("/rev", /› \/git:review \[file\] +Review very.*[│┃]\n.*Check/);
  await ui.step("dialog.complete", /Goal +\/git:review/);
  await ui.write("cart.js");
  await ui.step("dialog.send", "◆ your turn");
  expect(JSON.stringify(world.requests()[0].body.messages)).toContain("Look hard at cart.js.");
});
