import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { addGitHub } from "../branches/github.ts";
import { localProject } from "../branches/local-project.ts";
import { direct } from "../support/direct.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { createWorld, eventually, gate } from "../support/world.ts";

const branchesOf = ({ git }) => git("branch", "--format=%(refname:short)").match(/(?<=pitwall\/)t\d+/g) ?? [];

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
    [
      "git init -q --bare ../hub; git remote add hub ../hub; git push -q ../hub main",
      "git remote set-url hub ../gone",
      /: hub has it/,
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
  expect((await undo()).notices).toEqual([expect.stringContaining("hub did not answer")]);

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

test("a resolved task lands behind the branch's own commits, and brings no landing back that was undone", async () => {
  const merging = gate(say("They agree."));
  const project = await localProject({
    One: [bash("touch one")],
    Two: [bash("touch two"), say("Done."), merging.step],
  });
  const { git, request } = project;
  await project.run("One");
  await project.run("Two");
  await request("task.land", { task: "t1" });
  const { task } = await request("task.resolve", { task: "t2" });
  await merging.reached;
  expect(await request("task.drift")).toEqual({ [task.uid]: { behind: 0, of: "main" } });
  merging.open();
  await project.wait("t2");
  await request("task.land", { task: "t2" });
  expect(git("log", "--first-parent", "--format=%s")).toBe("Merge pitwall/t2-two\nOne\nStart");

  await request("land.undo");
  await request("task.archive", { task: "t2" });
  await request("land.undo");
  await expect(request("task.land", { task: "t2" })).rejects.toThrow("would bring them along");
  await request("task.land", { task: "t2", squash: true });
  expect(git("diff", "--name-only", "HEAD~")).toBe("two");
});

test("work that is taken back loses its branch, unless another branch has some of it", async () => {
  const thereAndBack = [bash("touch a"), say("Done."), bash("rm a"), say("Gone."), bash("touch b")];
  const project = await localProject({ One: thereAndBack, Two: thereAndBack });
  const { git, request } = project;
  const tell = (task) => request("task.say", { task, text: "Go on" }).then(() => project.wait(task));
  await project.run("One");
  git("branch", "mine", (await project.run("Two")).branch);
  expect([await tell("t1"), await tell("t2"), branchesOf(project)]).toMatchObject([
    { state: "done", changedNothing: true, hasBranch: false },
    { state: "done", changedNothing: false },
    ["t2"],
  ]);
  const { branch } = await tell("t1");
  expect(git("log", "--format=", "--name-only", `main..${branch}`)).toBe("b");

  git("branch", "--delete", "--force", branch);
  expect((await request("task.land", { task: "t1" })).task).toMatchObject({ landed: true, hasBranch: false });
});

test("a landed task keeps its branch for its pull request, until the remote has the landing", async () => {
  const world = await createWorld({ plays: { Work: [bash("touch a")] } });
  await addGitHub(world);
  const { request, run } = direct(world);
  await run("Work");
  await request("pull.open", { task: "t1", branch: "fix" });
  await request("task.land", { task: "t1" });
  expect(branchesOf(world)).toEqual(["t1"]);
  // As in a clone that follows one branch.
  world.git("update-ref", "-d", "refs/remotes/origin/fix");
  await expect(request("land.undo")).rejects.toThrow(": origin has it");

  world.git("push", "--quiet");
  await request("task.archive", { task: "t1" });
  expect(branchesOf(world)).toEqual([]);
});
