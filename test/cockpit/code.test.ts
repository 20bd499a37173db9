import { expect, test } from "vitest";
import { say } from "../../src/standin/script.ts";
import { createShop, sessionOf, squash, verdict } from "../lineage/shop.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit } from "./session.ts";

test("code is found, and its callers followed", async () => {
  const files = {
    "cart.py": "def total(items):\n    return sum(items)\n\ndef checkout(cart):\n    return total(cart)\n",
    "shop.py": "from cart import checkout\n\ndef main():\n    checkout([])\n",
  };
  const ui = openCockpit(await createWorld({ files }));
  await ui.see("No tasks yet");
  await ui.step("code.search", "Search the code");
  await ui.write("total");
  await ui.step("dialog.send", /▌cart\.py:1-2 +def total/);
  await ui.step("read.open", /The callers of total[^]*cart\.py:5 +checkout/);
  await ui.step("code.graph", "The call graph");
  await ui.write("main\t\ttotal", /chain to +total/);
  await ui.step("dialog.send", /From main to total[^]*main[^]*checkout[^]*total/);
  await ui.step("code.index", "Keywords and graph: ready");
});

test("a line and an error lead to the turn behind them, and a rating to a new agent version", async () => {
  const world = await createShop({
    files: { ".pitwall/agents/quick.md": "Be brief.\n" },
    plays: { "Fix the error at coupon.js": [say("Looked at it.")] },
    rating: () =>
      verdict({ target: "instructions", reason: "It crashed.", new_text: "Expect a missing field." }),
  });
  squash(world, await world.json("run", "Apply coupons", "--agent", "quick"), "Coupons");
  await world.json("deploy", "record", "--env", "production");
  const ui = openCockpit(world);
  // The squash may have been noticed already, which archives the task.
  await ui.see(/done|No open tasks/);
  await ui.step("code.why", "Why is this code");
  await ui.write("coupon.js:2");
  await ui.step("dialog.send", /Apply coupons[^]*Enter open turn 2 of t1/);
  await ui.step("read.open", /1 Conversation[^]*▌Every cart has a coupon\./);
  await ui.step("code.deployments", "production");
  await ui.step("code.journal", /tried and learnt[^]*Apply coupons/);

  await ui.step("code.review", "Have a model rate these sessions?");
  expect(world.model.requests.filter(({ headers }) => headers["x-pitwall-purpose"] === "rating")).toEqual([]);
  await ui.reply("dialog.yes", /^(?![^]*Have a model rate)/);
  await ui.see(/It assumed too much[^]*Enter accept or reject/);
  await ui.step("read.open", "Nothing changes");
  await ui.write(" ", "● accept");
  await ui.step("dialog.send", "┏ Ratings");
  await ui.seeNo("accept or reject");
  await ui.seeNo("Decide");
  expect(world.read(".pitwall/agents/quick.md")).toContain("Expect a missing field.");
  await ui.step("code.agents", /Agents and their versions[^]*quick/);
  await ui.step("code.ratings", "It assumed too much");
  await ui.step("code.compare", "Compare two");
  await ui.write(`${(await sessionOf(world, "t1")).agentVersion.slice(0, 8)}\tquick`, /B +quick/);
  await ui.step("dialog.send", /cost a task[^]*\+Expect a missing field\./);

  await ui.step("code.trace", "Trace back");
  await ui.write(
    "\x1b[200~TypeError: no coupon\n    at discount (/app/coupon.js:2:22)\x1b[201~",
    "coupon.js:2:22",
  );
  await ui.step("dialog.send", /The turn that wrote coupon\.js:2[^]*start a task to fix it/);
  await ui.step("read.open", /New task[^]*Agent +● default +○ quick/);
  await ui.step("dialog.send", "Looked at it.");
});

test("a phone is paired and revoked, and a task is exported and imported", async () => {
  const skill = "---\nname: release\ndescription: How to cut a release.\n---\nTag it.\n";
  const world = await createWorld({
    files: { ".agents/skills/release/SKILL.md": skill },
    plays: { work: [say("All done.")] },
  });
  await world.json("run", "work");
  await world.json("remote", "--port", "0", "--name", "old");
  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("All done.");
  await ui.step("share.phone", /(█▀▀▀▀▀█[^]*){3}/);
  await ui.step("share.devices", /The phone page is on[^]*old/);
  await ui.step("read.down", "Enter revoke");
  await ui.step("read.open", "old loses its access");
  ui.act("dialog.yes");
  await ui.seeNo(/\bold\b/);
  expect((await world.json("remote", "status")).devices).toHaveLength(1);
  await ui.step("share.tools", /release +project +How to cut/);
  await ui.step("go.close", "\\ list");

  await ui.step("share.export", "Export t1");
  await ui.write("../task.json");
  await ui.step("dialog.send", "t1 is in");
  const teammate = openCockpit(
    await createWorld({ files: null }).then((other) => (other.git("pull", world.repo, "main"), other)),
  );
  await teammate.see("No tasks yet");
  await teammate.step("share.import", "Import a teammate's task");
  await teammate.write(`${world.folder}/task.json`, "task.json");
  await teammate.step("dialog.send", "Imported as t1");
});
