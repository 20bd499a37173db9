import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { localProject } from "../branches/local-project.ts";
import { direct } from "../support/direct.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";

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
      Idle: [say("Nothing to do.")],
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

test("undo is refused while anything builds on the landing, and a branch stays while anything needs it", async () => {
  const more = gate(say("Nothing more."));
  const project = await localProject({
    Work: [bash("echo work > a"), say("Done."), more.step],
    Next: [bash("touch b")],
  });
  const { git, sh, request } = project;
  const { branch } = await project.run("Work");
  const land = () => request("task.land", { task: "t1" });
  const undo = () => request("land.undo");
  sh(`git worktree add -q ../other ${branch}`);
  await land();
  expect(branchesOf(project)).toEqual(["t1"]);
  sh("git worktree remove ../other");

  for (const [obstruct, clear, reason] of [
    [
      "git commit -q --allow-empty -m Later",
      "git reset -q HEAD~",
      /main has 1 later commit[^]*git revert \w{10}$/,
    ],
    [
      "git update-ref refs/remotes/origin/main HEAD",
      "git update-ref -d refs/remotes/origin/main",
      /origin\/main has it/,
    ],
    ["git tag v1", "git tag -d v1", /v1 builds on it/],
    ["git switch -qc side", "git switch -q main", /git switch main/],
    ["git commit -q --amend -m Other", "git reset -q side", /main was rewritten/],
    ["echo mine > a", "git checkout -q a", /in the way \(a\)/],
  ]) {
    sh(obstruct);
    const before = git("status", "--porcelain=2", "--branch");
    await expect(undo()).rejects.toThrow(reason);
    expect(git("status", "--porcelain=2", "--branch")).toBe(before);
    sh(clear);
  }
  await project.run("Next");
  await expect(undo()).rejects.toThrow(/t2 builds on it[^]*Cancel or archive t2/);
  await request("task.archive", { task: "t2" });
  await undo();

  // Landing the same work again moves nothing, and hides no landing from an undo.
  await land();
  await land();
  expect(branchesOf(project)).toEqual(["t2"]);
  await request("task.say", { task: "t1", text: "More?" });
  await more.reached;
  expect(branchesOf(project)).toEqual(["t1", "t2"]);
  await expect(undo()).rejects.toThrow("t1 was reopened");
  more.open();
  await project.wait();
  expect((await undo()).task).toMatchObject({ landed: false, archived: false });
});

test("undo gives back what the landing took along: uncommitted changes, and changed tests", async () => {
  const project = await localProject(
    {
      Reword: [bash("sed -i s/hello/hi/ greet.sh tests/greet.sh; echo agent >> draft")],
    },
    {
      files: {
        "greet.sh": "echo hello\n",
        "tests/greet.sh": '[ "$(sh greet.sh)" = hello ]\n',
        notes: "old\n",
      },
    },
  );
  const { git, sh, request } = project;
  sh("echo mine > draft; echo new > notes");
  const state = () => [git("status", "--porcelain"), sh("cat draft notes")];
  const before = state();
  const first = await project.run("Reword", { check: "sh tests/greet.sh", includeUncommitted: true });
  await request("task.land", { task: "t1" });
  expect(await request("task.show", { task: "t1" })).toMatchObject({ verified: true, changedTests: null });

  const { changedTests, findings } = first;
  expect((await request("land.undo")).task).toMatchObject({ verified: false, changedTests, findings });
  expect([changedTests.files, state()]).toEqual([["tests/greet.sh"], before]);
  await request("task.land", { task: "t1" });
  expect(state()).toEqual(["", "mine\nagent\nnew"]);
});

test("undo also restores a task that was found in the landing", async () => {
  // The finder of landed work compares a task's time with those of commits.
  const clock = new ManualClock();
  clock.offsetMs = Date.now() - clock.now();
  const project = await localProject({ One: [bash("touch a")], Two: [bash("touch b")] }, { clock });
  const { git, request } = project;
  const listed = async () => (await request("task.list")).map(({ id }) => id);
  await project.run("One");
  await project.run("Two");
  await request("task.land", { task: "t1" });
  // With the same change, this task has landed as soon as the first has.
  await project.run("One, again", { from: "main~" });
  await eventually(async () => expect([await listed(), branchesOf(project)]).toEqual([["t2"], ["t2"]]));

  expect((await request("land.undo")).notices).toEqual([expect.stringContaining("t3 had landed with it")]);
  expect([git("log", "--format=%s"), git("status", "--porcelain")]).toEqual(["Start", ""]);
  expect([await listed(), branchesOf(project)]).toEqual([
    ["t1", "t2", "t3"],
    ["t1", "t2", "t3"],
  ]);
});
