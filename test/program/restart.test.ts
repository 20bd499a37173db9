import { rmSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { attempts, bash, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate } from "../support/world.ts";

const withoutMarks = (value) =>
  JSON.stringify(value, (key, part) => (key === "cache_control" ? undefined : part));

describe("after the engine is killed", () => {
  test("a request repeats the ones before it byte for byte", async () => {
    const held = gate(say("Never sent."));
    const world = await createWorld({
      plays: { work: [bash("echo one"), attempts(held.step, say("Done."))] },
    });
    await world.start("work");
    await held.reached;
    await world.killEngine();
    expect(await world.json("status", "t1")).toMatchObject({
      state: "paused",
      reason: expect.stringContaining("during a reply"),
    });
    await world.json("resume", "t1");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });

    const [before, after] = world
      .requests()
      .slice(-2)
      .map(({ body }) => body);
    expect(withoutMarks({ ...after, messages: after.messages.slice(0, before.messages.length) })).toBe(
      withoutMarks(before),
    );
    expect(world.heard()).toContain("the shell is new");
  });

  test("an approval still waits, and its command runs in the folder that was shown", async () => {
    const world = await createWorld({
      plays: { work: [bash("mkdir sub; cd sub"), bash("git reset -q --hard; pwd")] },
    });
    await world.json("run", "work");
    const pending = await world.json("approvals");
    await world.killEngine();
    expect([await world.json("approvals"), (await world.json("status", "t1")).state]).toEqual([
      pending,
      "waiting",
    ]);
    await world.json("approve", "a1");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
    expect(world.heard()).toMatch(/^\/workspace\/sub\n/);
  });

  test("an approval is asked again when its folder is gone", async () => {
    const world = await createWorld({
      plays: { work: [bash("mkdir /tmp/gone; cd /tmp/gone"), bash("git reset --hard")] },
    });
    await world.json("run", "work");
    await world.killEngine();
    await world.json("approve", "a1");
    await world.json("wait", "t1");
    expect(await world.json("approvals")).toMatchObject([
      { id: "a2", cwd: "/workspace", reason: expect.stringContaining("/tmp/gone") },
    ]);
  });

  test("an approved command does not run without the variables that it uses", async () => {
    const world = await createWorld({
      config: { approvals: { ask: ["rm *"] } },
      plays: { work: [bash("export OUT=build"), bash("rm -rf ./$OUT/*")] },
    });
    await world.json("run", "work");
    await world.killEngine();
    await world.json("approve", "a1");
    await world.json("wait", "t1");
    expect([world.heard(), (await world.json("diff", "t1")).files]).toEqual([
      expect.stringContaining("was not run"),
      [],
    ]);
  });

  test("a task needs its key again, and says so", async () => {
    const world = await createWorld({ plays: { work: [bash("git reset --hard")] } });
    const keyless = { env: { ANTHROPIC_API_KEY: "" } };
    await world.json("run", "work");
    await world.killEngine();
    await world.pitwall(["approve", "a1"], keyless);
    expect(await world.pitwall(["wait", "t1"], keyless)).toMatchObject({
      code: 3,
      stdout: expect.stringContaining("ANTHROPIC_API_KEY"),
    });
    expect((await world.pitwall(["resume", "t1"], keyless)).code).toBe(2);
    await world.json("resume", "t1");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
  });

  test("an interrupted check counts for nothing, and runs again on resume", async () => {
    const world = await createWorld({ plays: { work: [bash("touch a"), say("Done.")] } });
    await world.start("work", "--check", "sleep 600");
    await eventually(async () => expect((await world.events("t1")).at(-1).type).toBe("check.started"));
    await world.killEngine();
    expect(await world.json("status", "t1")).toMatchObject({ state: "paused", verified: false });
    expect((await world.events("t1")).at(-1)).toMatchObject({
      type: "check.finished",
      outcome: "interrupted",
    });
    await world.json("resume", "t1", "--check", "test -e a");
    expect(await world.json("wait", "t1")).toMatchObject({ verified: true });
  });
});

describe("engine stop", () => {
  test("pauses what runs and saves it, so that even a lost workspace and memory come back", async () => {
    const world = await createWorld({
      plays: { work: [bash("echo saved > a; sleep 600"), bash("cat a; git status --short")] },
    });
    await world.start("work");
    await world.untilWritten("t1", "a");
    expect(await world.json("engine", "stop")).toEqual({ running: false, pid: null });
    expect(await world.json("engine", "status")).toEqual({ running: false, pid: null });
    for (const lost of ["sandboxes", "memory.db"]) rmSync(path.join(world.home, lost), { recursive: true });

    expect((await world.pitwall(["status", "t1"])).stdout).toMatch(/paused[^]*changed +a\n/);
    await world.json("resume", "t1");
    await world.json("wait", "t1");
    expect(world.heard()).toBe("saved\n?? a\n");
  });
});

test("commands that start the engine at once share one", async () => {
  const world = await createWorld();
  const tasks = await Promise.all(["a", "b", "c", "d"].map((goal) => world.json("run", goal)));
  expect(tasks.map(({ id, state }) => `${id} ${state}`).sort()).toEqual([
    "t1 done",
    "t2 done",
    "t3 done",
    "t4 done",
  ]);
});

test("a state folder too deep for a socket's path works", async () => {
  const world = await createWorld();
  const deep = { env: { PITWALL_HOME: path.join(world.folder, "deep".repeat(30)) } };
  expect(await world.pitwall(["status", "--json"], deep)).toMatchObject({ code: 0, stdout: "[]\n" });
  expect((await world.pitwall(["engine", "stop"], deep)).stdout).toContain("has stopped");
});
