import { expect, test } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, gate } from "../support/world.ts";

const write = (path: string) => call("write", { path, content: "new\n" });

test("a task's approval mode changes while it waits, outlasts a restart, and accept-edits allows only edits", async () => {
  const outside = [".git/config", "link/config", "new/../../escaped", "/tmp/escaped"];
  const world = await createWorld({
    config: { approvals: { mode: "strict" } },
    plays: {
      work: [
        bash("ln -s .git link"),
        write("one"),
        write("new/deep/two"),
        ...outside.map(write),
        bash("touch three"),
        bash("git push"),
        say("Done."),
      ],
    },
  });
  const engine = direct(world);
  const asked = async () => (await engine.wait(), (await engine.request("approval.list", {}))[0]);
  const answer = async (answer) =>
    engine.request("approval.answer", { approval: (await asked()).id, answer });
  const change = (mode) => engine.request("task.approvals", { task: "t1", mode });
  await world.start("work");
  await answer("once");
  expect(await asked()).toMatchObject({ kind: "edit", subject: "one" });

  expect(await world.json("resume", "t1", "--approvals", "accept-edits")).toMatchObject({
    approvals: "accept-edits",
  });
  for (const subject of outside) {
    expect(await asked()).toMatchObject({ kind: "edit", subject });
    await answer("deny");
  }
  expect(await asked()).toMatchObject({ subject: "touch three" });

  await engine.request("task.pause", { task: "t1" });
  expect((await change("normal")).task.state).toBe("paused");
  await world.killEngine();
  expect(await world.json("resume", "t1")).toMatchObject({ approvals: "normal" });
  expect(await asked()).toMatchObject({ subject: "git push" });

  await change("auto");
  const { state, branch } = await engine.wait();
  expect([state, world.heard()]).toEqual(["done", expect.stringContaining("auto mode refuses")]);
  expect(world.git("diff", "--name-only", "main", branch)).toBe("link\nnew/deep/two\none\nthree");
});

test("an unread message is taken back for good, and an option is picked by its number", async () => {
  const held = gate(call("ask", { question: "Which store?", options: ["Postgres", "SQLite"] }));
  const world = await createWorld({
    plays: { work: [held.step, say("SQLite it is."), say("Still SQLite.")] },
  });
  const engine = direct(world);
  const takeBack = () => engine.request("task.takeBack", { task: "t1" });
  await world.start("work");
  await held.reached;
  await expect(takeBack()).rejects.toThrow("no message to take back");
  await engine.request("task.say", { task: "t1", text: "Be brief" });
  await world.json("say", "t1", "Use Mongo", "--attach", assetPath("test", "tools", "images", "plain.png"));
  expect((await engine.request("task.memory", { task: "t1" })).instructions).toHaveLength(2);
  expect(await world.json("say", "t1", "--take-back")).toMatchObject({
    text: "Use Mongo",
    images: ["plain.png"],
  });

  held.open();
  await engine.wait();
  expect((await world.pitwall(["approvals"])).stdout).toMatch(
    /1\. Postgres[^]*2\. SQLite[^]*approve ID NUMBER/,
  );
  for (const option of [undefined, 0, 3]) {
    const answer = engine.request("approval.answer", { approval: "a1", answer: "once", option });
    await expect(answer).rejects.toThrow("from 1 to 2");
  }
  await engine.request("task.pause", { task: "t1" });
  expect((await world.pitwall(["approve", "a1", "2"])).stdout).toContain("Answered a1 of t1: SQLite");
  await expect(takeBack()).rejects.toThrow("answered a1");
  await engine.request("task.resume", { task: "t1" });
  await engine.wait();
  expect(world.heard()).toMatch(/Be brief[^]*SQLite/);
  await expect(takeBack()).rejects.toThrow("already read");

  expect((await engine.request("task.memory", { task: "t1" })).instructions).toEqual(["Be brief", "SQLite"]);
  await engine.request("task.compact", { task: "t1" });
  await engine.say("Sure?");
  expect(JSON.stringify(world.requests().map(({ body }) => body.messages))).not.toMatch(/Mongo|plain\.png/);
});

test("a new mode and a message taken back reach a plan's subtasks, also one that has yet to start", async () => {
  const subtask = (id, needs = []) => ({
    id,
    title: "Make a file of your own",
    detail: "",
    needs,
    check: "ls made.*",
  });
  const world = await createWorld({
    plays: {
      "Make a file of your own": [bash("mktemp made.XXXXXX"), say("Made.")],
      planning: [call("plan", { subtasks: [subtask("a"), subtask("b", ["a"])] }), say("Planned.")],
    },
  });
  const engine = direct(world);
  await world.json("run", "planning", "--plan", "--approvals", "accept-edits", "--no-check");
  await engine.request("approval.answer", { approval: "a1", answer: "once" });
  await eventually(async () =>
    expect(await engine.request("approval.list", {})).toMatchObject([{ subtask: "a" }]),
  );
  await engine.request("task.say", { task: "t1", text: "Use Mongo" });
  await expect(engine.request("task.takeBack", { task: "t1/a" })).rejects.toThrow("whole plan");
  expect(await engine.request("task.takeBack", { task: "t1" })).toMatchObject({ text: "Use Mongo" });
  await engine.request("task.approvals", { task: "t1", mode: "normal" });
  expect(await engine.wait()).toMatchObject({ state: "done" });
  expect(JSON.stringify(world.model.requests.map(({ body }) => body.messages))).not.toContain("Mongo");
});
