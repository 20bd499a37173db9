import { cpSync, rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { signCommits } from "../support/signing.ts";
import { createWorld, shared, writeFiles } from "../support/world.ts";

async function worldWithDoneTask({ uncommitted, atEnd } = {}) {
  const world = await createWorld({
    atEnd,
    files: { "a.txt": "one\n", "b.txt": "one\n" },
    plays: { Extend: [bash("echo two >> a.txt; git commit -qam 'Add two'; echo new > c.txt")] },
  });
  if (uncommitted) writeFiles(world.repo, uncommitted);
  const task = await world.json(
    "run",
    "Extend a",
    "--check",
    "test ! -e forbidden",
    ...(uncommitted ? ["--include-uncommitted"] : []),
  );
  return { world, task };
}

describe("land", () => {
  test("fast-forwards, and keeps other uncommitted work", async () => {
    const { world, task } = await worldWithDoneTask();
    writeFiles(world.repo, { "b.txt": "mine\n" });
    expect(await world.json("land", "t1")).toMatchObject({ landed: true });
    expect([world.git("rev-parse", "HEAD"), world.read("a.txt"), world.git("status", "--porcelain")]).toEqual(
      [task.commit, "one\ntwo\n", " M b.txt"],
    );
    expect((await world.pitwall(["land", "t1"])).stderr).toContain("already had this work");
  });

  test("merges into a branch that has moved, after checking the two together", async () => {
    const { world, task } = await worldWithDoneTask();
    world.commit({ "b.txt": "moved\n" });
    expect((await world.pitwall(["land", "t1"])).stderr).toContain("check ran again");
    expect([world.git("rev-parse", "HEAD^2"), world.read("b.txt"), world.read("c.txt")]).toEqual([
      task.commit,
      "moved\n",
      "new\n",
    ]);
  });

  test("squashes into one commit that keeps the trailers", async () => {
    const { world, task } = await worldWithDoneTask();
    await world.json("land", "t1", "--squash");
    expect(world.git("log", "--format=%s|%(trailers:key=Pitwall-Task,valueonly,separator=+)")).toBe(
      `Extend a|${task.uid}\nStart|`,
    );
    expect(world.git("diff", "HEAD", task.commit)).toBe("");
  });

  test("squashes only the task's changes onto another branch, and later only what is new", async () => {
    const world = await createWorld({
      plays: { Count: [bash("echo 1 > n"), say("One."), bash("echo 2 > n")] },
    });
    world.git("switch", "--create", "wip");
    world.commit({ unfinished: "x" });
    await world.json("run", "Count");
    world.git("switch", "main");
    await world.json("land", "t1", "--squash");
    await world.json("say", "t1", "Again");
    await world.json("wait", "t1");
    await world.json("land", "t1", "--squash");
    expect([world.git("ls-files"), world.read("n")]).toEqual(["README.md\nn", "2\n"]);
  });

  test.each([[[]], [["--squash"]]])(
    "has the agent resolve a conflict, and then lands with %j",
    async (flags) => {
      const world = await createWorld({
        files: { n: "0\n" },
        plays: { Count: [bash("echo agent > n"), say("One."), bash("grep -c '^<<<' n; echo both > n")] },
      });
      await world.json("run", "Count");
      world.commit({ n: "person\n", other: "x" });
      await world.json("land", "t1", "--resolve");
      await world.json("wait", "t1");
      expect([world.heard(), (await world.json("diff", "t1")).files]).toEqual(["1\n", ["n"]]);
      expect((await world.pitwall(["status", "t1"])).stdout).toMatch(/changed +n\n/);
      await world.json("land", "t1", ...flags);
      expect([world.read("n"), world.read("other")]).toEqual(["both\n", "x"]);
    },
  );

  test("takes the person's message, and signs as their git does", async () => {
    const { world, task } = await worldWithDoneTask();
    signCommits(world);
    await world.json("land", "t1", "--message", "My own words");
    expect(world.git("log", "-1", "--format=%s")).toBe("My own words");
    expect(world.git("log", "--format=raw").match(/^gpgsig/gm)).toHaveLength(3);
    expect(world.git("log", "--format=%B")).toContain(`Pitwall-Task: ${task.uid}`);
  });

  const neverLanded = shared(async (atEnd) => {
    const { world } = await worldWithDoneTask({ atEnd });
    const copy = `${world.repo}.copy`;
    cpSync(world.repo, copy, { recursive: true });
    return { world, copy };
  });

  test.each([
    ["a conflict", (world) => world.commit({ "a.txt": "other\n" }), /conflicts .* a\.txt.*--resolve/],
    [
      "a check that fails on the two together",
      (world) => world.commit({ forbidden: "" }),
      /check fails on the two together[^]*--resolve/,
    ],
    [
      "an uncommitted edit in the way",
      (world) => writeFiles(world.repo, { "a.txt": "mine\n" }),
      /in the way \(a\.txt\)/,
    ],
    [
      "an untracked file in the way",
      (world) => writeFiles(world.repo, { "c.txt": "mine\n" }),
      /in the way \(c\.txt\)/,
    ],
    [
      "an ignored file in the way",
      (world) => writeFiles(world.repo, { "c.txt": "mine\n", ".git/info/exclude": "c.txt\n" }),
      /ignored file c\.txt/,
    ],
    ["a locked index", (world) => writeFiles(world.repo, { ".git/index.lock": "" }), /index\.lock/],
    [
      "a branch without the task's base",
      (world) => world.git("commit", "--amend", "-m", "Other"),
      /began on main.*--squash/,
    ],
    ["a detached HEAD", (world) => world.git("switch", "--detach"), /detached HEAD/],
  ])("changes nothing on %s", async (_case, obstruct, message) => {
    const { world, copy } = await neverLanded();
    rmSync(world.repo, { recursive: true });
    cpSync(copy, world.repo, { recursive: true });
    world.git("update-index", "--refresh");
    obstruct(world);
    const look = () => [
      world.git("rev-parse", "HEAD"),
      world.git("status", "--porcelain"),
      world.read("a.txt"),
    ];
    const before = look();
    expect(await world.pitwall(["land", "t1"])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(message),
    });
    expect(look()).toEqual(before);
    expect((await world.json("status", "t1")).landed).toBe(false);
  });

  test("takes in the uncommitted changes that the task started from", async () => {
    const { world } = await worldWithDoneTask({ uncommitted: { "a.txt": "mine\n", "d.txt": "untracked\n" } });
    await world.json("land", "t1");
    expect([world.read("a.txt"), world.read("d.txt"), world.git("status", "--porcelain")]).toEqual([
      "mine\ntwo\n",
      "untracked\n",
      "",
    ]);
  });

  test("stops when those changes were edited again since", async () => {
    const { world } = await worldWithDoneTask({ uncommitted: { "a.txt": "mine\n", "d.txt": "untracked\n" } });
    writeFiles(world.repo, { "a.txt": "mine, later\n" });
    expect((await world.pitwall(["land", "t1"])).code).toBe(1);
    expect([world.read("a.txt"), world.git("status", "--porcelain")]).toEqual([
      "mine, later\n",
      " M a.txt\n?? d.txt",
    ]);
  });
});
