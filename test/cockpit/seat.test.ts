import { expect, test } from "vitest";
import { call, say } from "../../src/standin/script.ts";
import { createWorld, gate } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("a task is talked to from its seat, and a message taken back never reaches it", async () => {
  const held = gate(call("ask", { question: "Which store?", options: ["Postgres", "SQLite"] }));
  const long = Array.from({ length: 30 }, (_, line) => `- line ${line}.`).join("\n");
  const world = await createWorld({ plays: { Chat: [say(long), held.step, say("So be it.")] } });
  await world.json("run", "Chat", "--pair");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("your turn");
  await ui.step("go.zoom", /line 29\.[^]*Message to t1/);
  await ui.step("chat.pageUp", "line 10.");
  await ui.step("chat.pageDown", "line 29.");
  await ui.step("chat.next", "Message to t1");
  await ui.step("chat.cycle", "strict approvals · pairing");

  await ui.write("Store them\r", "Sent to t1");
  await held.reached;
  await ui.write("In Mongo\r", "takes the queued message back");
  await ui.step("chat.recall", /Say +In Mongo/);
  await ui.step("dialog.send", "takes the queued message back");
  await ui.step("dialog.close", /^(?![^]*Message to t1)/);
  await ui.step("chat.undo", /Say +In Mongo/);
  await ui.step("dialog.clear", "Cleared.");
  await ui.step("dialog.close", /^(?![^]*Message to t1)/);
  await ui.step("go.back", /^(?![^]*1 Conversation)/);

  held.open();
  await ui.see("1 to 2 pick");
  await ui.reply("inbox.pick", /So be it/);
  expect(world.heard()).toContain("Postgres");
  expect(world.heard()).not.toContain("Mongo");
  await ui.step("chat.approvals", "How much may t1 do unasked?");
  await ui.write(" \r", "t1 has accept-edits approvals");
  await ui.step("task.new", "New task");
  await ui.step("dialog.mode", "● hands-off");
});
