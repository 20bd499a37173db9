import { rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { addGitHub } from "../branches/github.ts";
import { direct } from "../support/direct.ts";
import { signCommits } from "../support/signing.ts";
import { createWorld, eventually, writeFiles } from "../support/world.ts";

test("signed pushes build on each other, and one that a crash cut off is known again", async () => {
  const world = await createWorld({
    plays: { Count: [bash("echo 1 > n"), say("One."), bash("echo 2 > n")] },
  });
  const hub = await addGitHub(world);
  const engine = direct(world);
  signCommits(world);
  const { branch } = await engine.run("Count");

  const { pid } = await world.json("engine", "status");
  const hook = path.join(world.folder, "remote.git/hooks/post-receive");
  writeFileSync(hook, `#!/bin/sh\nkill -9 ${pid}\n`, { mode: 0o755 });
  await expect(engine.request("pull.open", { task: "t1" })).rejects.toThrow();
  rmSync(hook);
  const first = hub.git("rev-parse", branch);
  expect((await engine.request("pull.open", { task: "t1" })).summary).toMatch(/^Opened/);
  expect((await world.events("t1")).filter(({ type }) => type === "push.finished")).toMatchObject([
    { error: "The engine stopped during the push." },
  ]);

  await engine.say("Again");
  await engine.request("pull.open", { task: "t1" });
  expect([
    hub.git("rev-parse", `${branch}^`),
    hub.git("log", "--format=raw", branch).match(/^gpgsig/gm).length,
  ]).toEqual([first, 2]);
});

test("a finished plan is synced with no model call, and then takes an edit", async () => {
  const subtasks = [{ id: "one", title: "Write one", detail: "", needs: [], check: "test -e one" }];
  let isBuilt = false;
  const world = await createWorld({
    config: { approvals: { mode: "auto" } },
    script({ headers, turn }) {
      if (turn > 0 || isBuilt) return say("Done.");
      return headers["x-pitwall-subtask"] ? bash("touch one") : call("plan", { subtasks });
    },
  });
  const engine = direct(world);
  const { branch } = await engine.run("Build", { plan: true });
  isBuilt = true;
  const asked = world.requests().length;
  world.commit({ moved: "" });
  await engine.request("task.sync", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ state: "done", verified: true });
  expect([world.requests().length, world.git("merge-base", "main", branch)]).toEqual([
    asked,
    world.git("rev-parse", "main"),
  ]);

  writeFiles((await engine.request("editor.open", { task: "t1" })).folder, { mine: "mine\n" });
  await engine.request("editor.send", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ state: "done", verified: true });
  expect(world.git("ls-tree", "--name-only", branch)).toBe("README.md\nmine\nmoved\none");
});

test("edits and a new base that are queued outlive a crash, and commits outlive their folder", async () => {
  const world = await createWorld({ plays: { Work: [bash("echo agent > a; sleep 600")] } });
  const engine = direct(world);
  await engine.start("Work");
  await eventually(async () => expect(await engine.files()).toEqual(["a"]));
  const { folder } = await engine.request("editor.open", { task: "t1" });
  writeFiles(folder, { mine: "mine\n", a: "\0binary" });
  world.git("-C", folder, "add", "--all");
  world.git("-C", folder, "commit", "--message", "Mine");
  rmSync(folder, { recursive: true });
  await engine.request("editor.open", { task: "t1" });
  world.commit({ moved: "" }, "Move");
  await engine.request("task.sync", { task: "t1" });

  await world.killEngine();
  const { branch, state } = await engine.resume();
  expect([state, world.git("log", "--format=%s", branch), world.git("show", `${branch}:a`)]).toEqual([
    "done",
    "Mine\nWork\nMove\nStart",
    "\0binary",
  ]);
});
