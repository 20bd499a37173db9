import { execFileSync } from "node:child_process";

import { writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { at, filesOf } from "../faults/checkouts.ts";
import { direct } from "../support/direct.ts";
import { createWorld, gate, writeFiles } from "../support/world.ts";
import { addGitHub } from "./github.ts";

const check = "test ! -e forbidden";

/** Another worktree of the person's repository, on `branch`. */
function worktreeOn(world, branch) {
  const folder = path.join(world.folder, "other");
  world.git("worktree", "add", "--quiet", folder, branch);
  const git = (...args) =>
    execFileSync("git", args, { cwd: folder, env: world.env, encoding: "utf8" }).trimEnd();
  const commit = (files, ...flags) => {
    writeFiles(folder, files);
    git("add", "--all");
    git("commit", "--quiet", "--message", "Mine", ...flags);
    return git("rev-parse", "HEAD");
  };
  return { git, commit };
}

test("the person's commits on the task's branch show, are checked and land, with no model call", async () => {
  const world = await createWorld({ plays: { Work: [bash("echo agent > a"), say("Done.")] } });
  const engine = direct(world);
  const { branch } = await engine.run("Work", { check });
  const calls = world.requests().length;
  world.git("switch", "--quiet", branch);
  world.commit({ mine: "1\n" }, "Mine");
  const mine = world.git("rev-parse", "HEAD");

  expect(await world.json("status", "t1")).toMatchObject({ state: "done", verified: false, commit: mine });
  expect((await world.pitwall(["status", "t1"])).stdout).toMatch(/not checked yet[^]*changed +a, mine\n/);
  expect(await engine.files()).toEqual(["a", "mine"]);
  expect(await world.pitwall(["land", "t1"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("has not landed. Switch to main"),
  });

  // Nobody looks between this commit and the landing.
  world.commit({ mine: "2\n" }, "Mine again");
  const tip = world.git("rev-parse", "HEAD");
  world.git("switch", "--quiet", "main");
  // The landing leaves a branch that is checked out.
  const other = worktreeOn(world, branch);
  const landed = await world.pitwall(["land", "t1", "--json"], { env: { ANTHROPIC_API_KEY: "" } });
  expect(JSON.parse(landed.stdout)).toMatchObject({ landed: true, verified: true, reason: null });
  expect(world.git("rev-parse", "main")).toBe(tip);
  expect((await world.events("t1")).findLast(({ type }) => type === "check.started").commit).toBe(tip);

  // A later commit takes the task out of the archive, and an amended one replaces it.
  other.commit({ later: "", forbidden: "" });
  expect(await world.json("status")).toMatchObject([{ landed: false, archived: false, verified: false }]);
  other.git("rm", "--quiet", "forbidden");
  const amended = other.commit({}, "--amend");
  await engine.request("task.land", { task: "t1" });
  expect([world.git("rev-parse", "main"), world.requests().length]).toEqual([amended, calls]);
  other.git("reset", "--quiet", "--hard", "HEAD~");
  expect(await engine.request("task.show", { task: "t1" })).toMatchObject({ landed: true, archived: true });
});

test("a pull request gets them too, once they are checked", async () => {
  const world = await createWorld({ plays: { Work: [bash("echo agent > a"), say("Done.")] } });
  const hub = await addGitHub(world);
  const engine = direct(world);
  const { branch } = await engine.run("Work", { check });
  const other = worktreeOn(world, branch);
  const first = other.commit({ mine: "1" });
  expect((await engine.request("pull.open", { task: "t1" })).task.verified).toBe(true);
  expect(hub.git("rev-parse", branch)).toBe(first);
  const amended = other.commit({ mine: "2" }, "--amend");
  await engine.request("pull.review", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ verified: true, commit: amended });
  expect([hub.git("rev-parse", branch), world.requests().length]).toEqual([amended, 2]);
});

test("commits that fail the check do not land, and the agent gets the failure", async () => {
  const world = await createWorld({
    plays: { Work: [bash("echo agent > a"), say("Done."), bash("rm forbidden"), say("Mended.")] },
  });
  const engine = direct(world);
  const { branch } = await engine.run("Work", { check });
  const start = world.git("rev-parse", "main");
  const mine = worktreeOn(world, branch).commit({ forbidden: "", mine: "1\n" });
  expect(await world.pitwall(["land", "t1"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("The check fails with your commits"),
  });
  expect(await engine.wait()).toMatchObject({ state: "done", verified: true, landed: false });
  expect(world.git("rev-parse", "main")).toBe(start);
  expect(JSON.stringify(world.requests().at(-1).body)).toContain("The developer made commits on your branch");
  await engine.request("task.land", { task: "t1" });
  expect([world.git("rev-parse", "main~"), world.git("ls-files")]).toEqual([mine, "README.md\na\nmine"]);
});

test("a branch that the person has rebased, or merged their own into, still holds only the task's changes", async () => {
  const world = await createWorld({ plays: { Work: [bash("echo agent > a"), say("Done.")] } });
  const engine = direct(world);
  writeFiles(world.repo, { draft: "x" });
  const { branch } = await engine.run("Work", { check, includeUncommitted: true });
  world.commit({ theirs: "1" });
  const other = worktreeOn(world, branch);
  other.git("rebase", "--quiet", "main");
  expect(await engine.files()).toEqual(["a"]);
  world.commit({ theirs: "2" });
  other.git("merge", "--quiet", "--no-edit", "main");
  other.commit({ mine: "1" });
  expect((await engine.request("task.memory", { task: "t1" })).changedFiles).not.toContain("theirs");

  expect(await world.json("sync", "t1")).toMatchObject({ state: "done", verified: true });
  expect(await engine.files()).toEqual(["a", "mine"]);
  world.commit({ theirs: "3" });
  other.commit({ mine: "2" });
  await engine.request("task.land", { task: "t1", squash: true });
  expect([world.git("show", "--format=", "--name-only"), world.read("theirs")]).toEqual(["a\nmine", "3"]);
  expect(world.requests()).toHaveLength(2);
});

test("commits reach an agent at work, an export and a sync, and keep a task from counting as merged", async () => {
  const second = gate(bash("echo agent > b; echo agent > $'caf\\xe9'"));
  const world = await createWorld({
    plays: {
      Work: [bash("echo agent > a"), say("Done."), bash("cat first"), second.step, say("Done again.")],
    },
  });
  const engine = direct(world);
  const { branch, commit } = await engine.run("Work", { check });
  const other = worktreeOn(world, branch);
  const first = other.commit({ first: "by the person" });
  world.git("merge", "--quiet", commit);
  expect(await world.json("status", "t1")).toMatchObject({ landed: false, archived: false });

  await engine.request("task.say", { task: "t1", text: "More" });
  await second.reached;
  expect(world.heard()).toBe("by the person");
  const meanwhile = other.commit({ meanwhile: "" });
  expect(await engine.files()).toEqual(["a", "first", "meanwhile"]);
  second.open();
  await engine.wait();

  // Where both wrote the same file, the person's stands, whatever its name.
  writeFileSync(at(path.join(world.folder, "other"), "caf\xe9"), "person\n");
  other.commit({ last: "" });
  const { file } = await world.json("export", "t1", "--output", path.join(world.folder, "task.pitwall"));
  await engine.request("task.import", { file });
  expect(await engine.files("t2")).toEqual(expect.arrayContaining(["b", "first", "last", "meanwhile"]));
  await engine.request("task.land", { task: "t1" });
  expect(world.git("rev-list", "main").split("\n")).toEqual(expect.arrayContaining([first, meanwhile]));
  expect(filesOf(world.repo)["caf\xe9"]).toMatch(/^\d+ person\n$/);
  expect(["b", "first", "last"].map(world.read)).toEqual(["agent\n", "by the person", ""]);
});
