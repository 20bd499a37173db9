import { expect, test } from "vitest";
import { bash } from "../../src/standin/script.ts";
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
