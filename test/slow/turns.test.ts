import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { obedient } from "../support/obedient.ts";
import { createWorld, gate, writeFiles } from "../support/world.ts";

test("a fork of a finished task has its commits, and no secret that its origin lacks", async () => {
  const files = { ".gitignore": ".env\n", ".worktreeinclude": ".env\n" };
  const world = await createWorld({
    files,
    script: (request) => (request.heard.includes("peek") ? bash("ls -A") : obedient(request)),
  });
  const engine = direct(world);
  writeFiles(world.repo, { ".env": "TOKEN=a-secret-of-the-person-1234\n" });
  await engine.run("write alpha");
  const strangers = world.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "On no branch");
  await engine.run("write alpha", { from: strangers });
  await engine.request("conversation.fork", { task: "t2", text: "peek" });
  await engine.wait("t3");
  expect(world.heard("t3")).toContain("alpha.txt");
  expect(world.heard("t3")).not.toContain(".env");

  const { task } = await engine.request("conversation.fork", { task: "t1" });
  expect(task).toMatchObject({ waitsFor: "instruction", usage: { usd: 0 }, verified: false });
  const { branch, state } = await engine.say("write beta", task.id);
  expect([state, world.git("rev-parse", `${branch}^`)]).toEqual(["done", (await engine.wait("t1")).commit]);
  await engine.request("task.land", { task: "t1" });
  await engine.request("task.land", { task: task.id });
  expect(world.git("ls-files", "*.txt")).toBe("alpha.txt\nbeta.txt");
});

test("a rewind stops a reply in flight, and does not take the files back across a sync", async () => {
  const held = gate(say("Too late."));
  const world = await createWorld({
    script: (request) => (request.heard.includes("hang") ? held.step(request) : obedient(request)),
  });
  const engine = direct(world);
  await engine.run("write alpha");
  world.commit({ "newer.md": "from main\n" });
  await engine.request("task.sync", { task: "t1" });
  await engine.wait();
  await engine.request("task.say", { task: "t1", text: "hang on" });
  await held.reached;
  await expect(engine.request("conversation.rewind", { task: "t1", turn: 1 })).rejects.toThrow(
    "Add --keep-files",
  );
  expect(await engine.request("task.show", { task: "t1" })).toMatchObject({ state: "running" });

  const rewound = await engine.request("conversation.rewind", { task: "t1", turn: 1, keepFiles: true });
  expect(rewound.takenBack).toEqual(["hang on"]);
  expect(await engine.request("task.checkpoints", { task: "t1" })).toHaveLength(1);
  expect(await engine.resume()).toMatchObject({ state: "done" });
  expect(world.heard()).toMatch(/left the files as they are[^]*newer\.md/);
  const { task } = await engine.request("conversation.fork", { task: "t1", turn: 1 });
  expect(await engine.files(task.id)).toEqual(["alpha.txt"]);
});
