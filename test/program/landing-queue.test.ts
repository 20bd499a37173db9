import { expect, test } from "vitest";
import { bash } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";

const branchesOf = ({ git }) => git("branch", "--format=%(refname:short)").match(/(?<=pitwall\/)t\d+/g) ?? [];
const refusal = (pattern) => ({ stdout: "", stderr: expect.stringMatching(pattern) });

test("a queue lands in order and stops at the first that fails, and undo walks back through it", async () => {
  const start = "1\n2\n3\n4\n5\n6\n7\n";
  const world = await createWorld({
    files: { n: start },
    plays: {
      One: [bash("sed -i s/1/one/ n")],
      Two: [bash("touch two")],
      Three: [bash("touch three")],
      Four: [bash("touch four")],
      Idle: [bash("touch x; git add x; git commit -qm Try; git revert --no-edit HEAD")],
    },
  });
  const engine = direct(world);
  const checks = { One: null, Two: null, Three: "test ! -e two", Four: null, Idle: null };
  for (const [goal, check] of Object.entries(checks)) await engine.run(goal, { check });
  const land = (...args) => world.pitwall(["land", ...args]);
  const base = world.git("rev-parse", "HEAD");
  expect(branchesOf(world)).toEqual(["t1", "t2", "t3", "t4"]);
  expect((await world.pitwall(["status", "t5"])).stdout).toMatch(/^t5 +done, no changes (?![^]*branch)/);

  for (const [other, reason] of [
    ["t9", 'No task matches "t9"'],
    ["One", "t1 is named twice"],
    ["t5", "t5 changed no files"],
  ])
    await expect(engine.request("land.preview", { tasks: ["t1", other] })).rejects.toThrow(reason);
  expect(await land("t1", "t5")).toMatchObject({ code: 1, ...refusal(/t5 changed no files/) });
  expect(await land("t1", "t2", "-m", "Both")).toMatchObject({
    code: 2,
    ...refusal(/--message takes one task/),
  });
  await expect(
    engine.request("task.land", { task: "t1", seen: { into: "next", commit: base } }),
  ).rejects.toThrow("no longer on next");
  expect(world.git("rev-parse", "HEAD")).toBe(base);

  writeFiles(world.repo, { n: start.replace("7", "mine") });
  const { code, stdout, stderr } = await land("t2", "t1", "t3", "t4", "--json");
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    {
      into: "main",
      landed: [{ id: "t2" }, { id: "t1", landed: true, hasBranch: false }],
      failed: { task: "t3", error: expect.stringContaining("the check fails on the two together") },
      notTried: ["t4"],
    },
  ]);
  expect(stderr).toMatch(
    /Landing t1 \(2 of 4\).*\n.*edits to n were carried over[^]*Landed t2, t1 on main. Stopped at t3. Not tried: t4.[^]*pitwall land t3 t4/,
  );
  expect([world.read("n"), branchesOf(world)]).toEqual(["one\n2\n3\n4\n5\n6\nmine\n", ["t3", "t4"]]);

  await expect(engine.request("land.undo", { task: "t2" })).rejects.toThrow("The last landing was t1's");
  expect((await land("--undo")).stdout).toContain("Took back t1's landing");
  expect(await world.json("land", "--undo")).toMatchObject({ id: "t2", state: "done", landed: false });
  await expect(engine.request("land.undo")).rejects.toThrow("no landing to take back");
  expect([world.git("rev-parse", "HEAD"), world.git("status", "--porcelain"), world.read("n")]).toEqual([
    base,
    " M n",
    start.replace("7", "mine"),
  ]);
  expect([branchesOf(world), (await engine.request("task.list")).length]).toEqual([
    ["t1", "t2", "t3", "t4"],
    5,
  ]);

  expect(await land("t1", "t4", "--squash")).toMatchObject({ code: 0 });
  expect([world.git("log", "--format=%s"), branchesOf(world)]).toEqual(["Four\nOne\nStart", ["t2", "t3"]]);
});
