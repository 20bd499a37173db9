import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { obedient } from "../support/obedient.ts";
import { openTerminal } from "../support/terminal.ts";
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

test("a drop outlasts a rewind, and a fork has it too", async () => {
  const world = await createWorld({ script: obedient });
  const engine = direct(world);
  await engine.run("write alpha");
  await engine.say("write scratch");
  await engine.request("changes.drop", { task: "t1", paths: ["scratch.txt"] });
  await engine.wait();

  await engine.request("conversation.fork", { task: "t1", text: "write beta" });
  expect(await engine.wait("t2")).toMatchObject({ state: "done" });
  expect(await engine.files("t2")).toEqual(["alpha.txt", "beta.txt"]);
  expect(JSON.stringify(world.requests("t2")[0].body)).toMatch(/has since changed these[^"]*> scratch\.txt/);
  expect(await engine.request("task.turns", { task: "t2" })).toHaveLength(2);

  await engine.say("never mind");
  await expect(engine.request("conversation.rewind", { task: "t1" })).rejects.toThrow("changes of yours");
  await engine.request("conversation.rewind", { task: "t1", keepFiles: true });
  expect(await engine.files()).toEqual(["alpha.txt"]);
  await engine.request("changes.restore", { task: "t1" });
  expect(await engine.files()).toEqual(["alpha.txt", "scratch.txt"]);
});

test("what the person writes in a shell is lost neither to a drop nor to a rewind", async () => {
  const world = await createWorld({ script: obedient });
  const engine = direct(world);
  await engine.run("write alpha", { mode: "pairing" });
  await engine.say("write scratch");
  const terminal = openTerminal(world, ["attach", "t1", "--second"]);
  await terminal.see(/workspace \$/);
  const rewind = (turn) => engine.request("conversation.rewind", { task: "t1", turn });
  await expect(rewind(2)).rejects.toThrow("has a second shell");
  await expect(engine.request("task.rewind", { task: "t1" })).rejects.toThrow("has a second shell");
  await engine.request("changes.drop", { task: "t1", paths: ["scratch.txt"] });
  await engine.wait();
  terminal.type("touch mine.txt; exit\r");
  await terminal.see("[exit 0]");
  await engine.say("look round");
  expect(world.heard()).toMatch(/^alpha\.txt +mine\.txt\n/);

  writeFiles(world.home, { "agent.config.json": '{"cockpit":{"plain":true,"ascii":true}}' });
  for (const [name, ...flags] of [["second.txt", "--second"], ["first.txt"]]) {
    await engine.say("hello");
    const { number } = (await engine.request("conversation.turns", { task: "t1" })).at(-1);
    // In the plain mode, the status line comes once, above the shell.
    const shell = openTerminal(world, ["attach", "t1", ...flags]);
    await shell.see(/^ t1: .* \. write alpha[^]*workspace \$/);
    shell.type(`touch ${name}; echo made-$?\r`);
    await shell.see("made-0");
    shell.type("\x1d");
    await shell.see("[exit 0]");
    await expect(rewind(number)).rejects.toThrow("changes of yours");
  }
  // A checkpoint is chosen from a list that names those changes.
  await engine.request("task.rewind", { task: "t1", to: 2 });
  await rewind(2);
  expect(await engine.files()).toEqual(["alpha.txt"]);
});

test("a fork recalls an event by the number that its transcript has", async () => {
  const world = await createWorld({
    script(request) {
      const [, event] = /recall (\d+)/.exec(request.heard) ?? [];
      return event ? call("recall", { event: Number(event) }) : obedient(request);
    },
  });
  const engine = direct(world);
  await engine.run("write alpha", { mode: "pairing" });
  await engine.say("write beta");
  const [, alpha, , beta] = await engine.request("conversation.turns", { task: "t1" });
  await engine.request("conversation.fork", { task: "t1", turn: 2 });
  await engine.request("conversation.fork", { task: "t2" });
  await engine.say(`recall ${alpha.seq}`, "t3");
  expect(world.heard("t3")).toContain("belongs in alpha");
  await engine.say(`recall ${beta.seq}`, "t3");
  expect(world.heard("t3")).toContain("has no event");
});
