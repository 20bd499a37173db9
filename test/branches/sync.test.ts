import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";

const subjects = (world, branch) => world.git("log", "--first-parent", "--format=%s", branch).split("\n");

test("a task shows how far it is behind, and syncs without the model until there is something to mend", async () => {
  const world = await createWorld({
    files: { n: "0\n" },
    plays: {
      Count: [
        bash("echo 'a line of the agent' > a; git add a; git commit -qm 'Add a'; echo agent > n"),
        say("Counted."),
        bash("grep -c '^<<<' n; git log -2 --format=%s; echo both > n"),
        say("Resolved."),
        bash("rm forbidden"),
      ],
    },
  });
  const engine = direct(world);
  const { branch, uid } = await engine.run("Count", { check: "test ! -e forbidden" });
  world.commit({ b: "b\n" }, "Add b");
  world.commit({ c: "c\n" }, "Add c");
  expect((await world.pitwall(["status"])).stdout).toContain("2 commits behind main");

  expect(await world.json("sync", "t1")).toMatchObject({ state: "done", verified: true });
  expect(subjects(world, branch)).toEqual(["Count", "Add a", "Add c", "Add b", "Start"]);
  expect([world.requests().length, await engine.files()]).toEqual([2, ["a", "n"]]);
  expect(await engine.request("task.drift")).toEqual({ [uid]: { behind: 0, of: "main" } });
  expect((await engine.request("task.sync", { task: "t1" })).summary).toBe("t1 is up to date with main.");

  world.commit({ n: "person\n" }, "Change n");
  await engine.request("task.sync", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ state: "done", verified: true });
  expect(JSON.stringify(world.requests()[2].body.messages.at(-1))).toMatch(
    /was rebased.*conflicts with newer work on main/,
  );
  expect([world.heard(), world.git("show", `${branch}:n`)]).toEqual(["1\nAdd a\nChange n\n", "both"]);

  world.commit({ forbidden: "" }, "Break it");
  await engine.request("task.sync", { task: "t1" });
  await engine.wait();
  expect(JSON.stringify(world.requests()[4].body.messages.at(-1))).toContain("The check failed");
  await engine.request("task.land", { task: "t1" });
  expect([world.git("rev-list", "--merges", "HEAD"), world.git("ls-files")]).toEqual(["", "a\nb\nc\nn"]);
  expect(await world.json("why", "a:1")).toMatchObject({ session: expect.any(String) });
  await expect(engine.request("task.sync", { task: "t1" })).rejects.toThrow("has landed");
});

test("a task starts from a ref or from another task, and follows that", async () => {
  const world = await createWorld({
    plays: {
      First: [bash("echo 1 > first"), say("One."), bash("echo 2 > first")],
      Second: [bash("cp first second")],
    },
  });
  const engine = direct(world);
  world.git("switch", "--quiet", "--create", "release");
  world.commit({ old: "x" }, "Release");
  world.git("switch", "--quiet", "main");
  await engine.run("First", { from: "release" });
  const second = await world.json("run", "Second", "--from", "t1");
  expect(subjects(world, second.branch)).toEqual(["Second", "First", "Release", "Start"]);
  await engine.say("Again");
  expect(await engine.request("task.drift", { task: "t2" })).toEqual({
    [second.uid]: { behind: 1, of: "t1" },
  });
  await expect(engine.request("task.sync", { task: "t1", onto: "t2" })).rejects.toThrow("is built on t1");

  world.git("switch", "--quiet", "release");
  await engine.request("task.land", { task: "t1", squash: true, message: "Squashed" });
  await engine.request("task.sync", { task: "t2" });
  await engine.wait("t2");
  expect(subjects(world, second.branch)).toEqual(["Second", "Squashed", "Release", "Start"]);
  await engine.request("task.sync", { task: "t2", onto: "main" });
  await engine.wait("t2");
  expect(subjects(world, second.branch)).toEqual(["Second", "Start"]);

  for (const from of ["nowhere", "--all", "main:README.md", "t9"])
    await expect(engine.start("Third", { from })).rejects.toThrow("is no task, branch, tag or commit");
  await expect(engine.start("Third", { from: "#4" })).rejects.toThrow("has no remote");
  await expect(engine.start("Third", { from: "main", includeUncommitted: true })).rejects.toThrow(
    "Choose one",
  );
});

test("a sync keeps uncommitted changes in the base, and a person's commits through a conflict", async () => {
  const world = await createWorld({
    files: { n: "0\n" },
    plays: { Count: [bash("echo agent > n"), say("Counted."), say("Seen."), bash("echo both > n")] },
  });
  const engine = direct(world);
  writeFiles(world.repo, { draft: "mine\n" });
  const { branch } = await engine.run("Count", { includeUncommitted: true });
  world.git("commit", "--quiet", "--allow-empty", "--message", "Move on");
  await engine.request("task.sync", { task: "t1" });
  await engine.wait();
  expect(await engine.files()).toEqual(["n"]);
  await expect(engine.request("pull.open", { task: "t1" })).rejects.toThrow(
    "(draft), and would publish them",
  );

  writeFiles((await engine.request("editor.open", { task: "t1" })).folder, { edit: "mine\n" });
  await engine.request("editor.send", { task: "t1" });
  const { commit: edited } = await engine.wait();
  writeFiles(world.repo, { n: "person\n" });
  world.git("commit", "--quiet", "--all", "--message", "Change n");
  await engine.request("task.sync", { task: "t1" });
  expect((await engine.wait()).findings).toEqual([expect.stringContaining("main was merged in")]);
  expect(world.git("log", "-1", "--format=%P", branch)).toBe(`${edited} ${world.git("rev-parse", "main")}`);
  await engine.request("task.land", { task: "t1" });
  expect([world.read("n"), world.read("draft"), world.git("status", "--porcelain")]).toEqual([
    "both\n",
    "mine\n",
    "",
  ]);
});
