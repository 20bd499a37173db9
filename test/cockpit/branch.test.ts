import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { addGitHub } from "../branches/github.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";
import { openCockpit, script } from "./session.ts";

test("a task is synced, edited by hand, and sent off as a pull request", async () => {
  const world = await createWorld({ plays: { Round: [bash("echo 1 > a.txt")] } });
  const hub = await addGitHub(world);
  const engine = direct(world);
  world.env.EDITOR = `'${script(world, "editor", 'echo mine > "$1/mine"')}'`;
  await engine.run("Round prices");
  hub.push("main", "echo m > m");
  world.git("fetch", "--quiet");

  const ui = openCockpit(world);
  await ui.see("1 commit behind origin/main; S syncs");
  await ui.step("branch.sync", /^(?![^]*behind)[^]*Rebased onto origin\/main/);
  await engine.wait();
  await ui.step("branch.edit", "Took in commits from the editor.");
  await engine.wait();
  await ui.see(/done ·/);
  await ui.step("branch.pull", "Open a pull request for t1");
  await ui.write("\tfix/rounding", "fix/rounding");
  await ui.step("dialog.send", "Opened http://github.localhost/acme/shop/pull/1");
  expect(hub.git("ls-tree", "--name-only", "fix/rounding")).toBe("README.md\na.txt\nm\nmine");
  hub.threads.push({ said: ["Why?"] });
  await ui.step("branch.pull", "t1 gets 1 comment");
  await engine.wait();
});

test("marked tasks land in order, a conflict goes to its agent, and a landing is taken back", async () => {
  const world = await createWorld({
    plays: { One: [bash("echo 1 > n")], Two: [bash("echo 2 > n"), say("Done."), bash("echo both > n")] },
  });
  const engine = direct(world);
  await engine.run("One");
  const ui = openCockpit(world);
  await ui.see("t1 One");
  await ui.step("land.mark", "land 1 marked");
  await engine.run("Two");
  await ui.see("t2 Two");
  await ui.step("go.right", /┏ t2 Two/);
  await ui.step("land.mark", "land 2 marked");
  await ui.step("task.land", /Land t1, t2 on main[^]*Enter land/);
  await ui.step("dialog.send", "Landed t1 on main. Stopped at t2.");
  await ui.step("land.resolve", "t2 is merging your branch");
  await engine.wait("t2");
  await ui.see(/^(?![^]*behind)[^]*✓ done/);
  await ui.step("task.land", "Land t2 on main");
  await ui.step("dialog.send", "Landed t2 on main.");
  expect([world.read("n"), world.git("log", "--first-parent", "--format=%s")]).toEqual([
    "both\n",
    "Merge pitwall/t2-two\nOne\nStart",
  ]);

  await ui.step("land.undo", "Take back the landing of t2 Two?");
  await ui.reply("y", /Took t2 back off main/);
  expect(world.read("n")).toBe("1\n");
});
