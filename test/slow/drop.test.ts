import { writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { EDIT, lines, startEngine } from "../review/local.ts";
import { gate } from "../support/world.ts";

test("a planned task refuses until it is done; what is pushed by hand is not rewritten", async () => {
  const plan = { subtasks: [{ id: "part", title: "Write it", check: "test -f part" }] };
  const engine = await startEngine({
    script: ({ headers, turn }) =>
      headers["x-pitwall-subtask"]
        ? [bash("touch part; echo x > junk; echo y > pushed"), say("Write it")][turn]
        : call("plan", plan),
    plays: {},
  });
  const { ask, wait, git } = engine;
  await engine.run("Build", { plan: true, check: "test -f part" });
  await expect(ask("changes.drop", { paths: ["junk"] })).rejects.toThrow("t1's plan is not finished.");
  await engine.request("approval.answer", { approval: "a1", answer: "once" });
  const { branch } = await wait();
  const asked = engine.requests("turn").length;

  await ask("changes.drop", { paths: ["junk"] });
  const { commit } = await wait();
  expect(git("log", "--format=", "--name-only", `main..${branch}`)).toBe("part\npushed");

  git("update-ref", "refs/remotes/origin/mine", commit);
  await ask("changes.drop", { paths: ["pushed"] });
  expect(await wait()).toMatchObject({ state: "done", verified: true });
  expect(git("log", "-1", "--format=%s %P", branch)).toBe(`Drop pushed ${commit}`);
  expect(engine.requests("turn")).toHaveLength(asked);
});

test("a running task takes a drop after its step; a filtered file goes only whole; a drop overtakes a drop's check", async () => {
  const held = gate(bash("ls"));
  const engine = await startEngine({
    files: { "app.txt": lines() },
    plays: {
      Write: [
        bash("echo a > one; echo b > two; echo c > kept; echo plain > key.rot; echo x > junk"),
        held.step,
        say("Write"),
      ],
    },
  });
  const { ask, wait, git, heard } = engine;
  git("config", "filter.rot.clean", "tr a-z n-za-m");
  git("config", "filter.rot.smudge", "tr a-z n-za-m");
  writeFileSync(path.join(engine.repo, ".git/info/attributes"), "*.rot filter=rot\n");
  await engine.start("Write", { check: "test -f kept" });
  await held.reached;
  expect((await ask("changes.drop", { paths: ["junk"] })).summary).toBe(
    "t1 loses junk after its current step.",
  );
  held.open();
  const { branch } = await wait();
  expect(heard().join()).toContain("They are gone from your files and commits:\n> junk");
  expect(git("show", `${branch}:key.rot`)).toBe("cynva");

  const hunks = [{ path: "key.rot", line: 1, side: "new" }];
  await expect(ask("changes.drop", { hunks })).rejects.toThrow("Drop the whole file.");
  await Promise.all(["key.rot", "one", "two"].map((file) => ask("changes.drop", { paths: [file] })));
  expect(await wait()).toMatchObject({ state: "done", verified: true });
  expect(git("log", "--format=", "--name-only", `main..${branch}`)).toBe("kept");
  expect(engine.requests("turn")).toHaveLength(3);
});

test("a check that fails after a drop stops the task; undoing gives the same commits; an agent cannot slip it back", async () => {
  const engine = await startEngine({
    plays: {
      Add: [
        bash("echo a > needed; echo b > lock; echo c > main"),
        say("Add three"),
        bash("echo again > lock"),
        say("Install"),
        say("The lock is needed."),
      ],
    },
  });
  const { ask, wait, git, requests, heard } = engine;
  const { commit, branch } = await engine.run("Add", { check: "test -f needed" });

  expect((await ask("changes.drop", { paths: ["needed"] })).task.verified).toBe(false);
  expect(await wait()).toMatchObject({
    state: "failed",
    verified: false,
    reason: expect.stringContaining("The check fails without needed. `pitwall drop t1 --undo`"),
  });
  await ask("changes.restore");
  expect(await wait()).toMatchObject({ state: "done", verified: true, commit });

  // A kill right after the drop is recorded.
  const crashed = engine.crashAt("incoming.taken");
  ask("changes.drop", { paths: ["lock"] }).catch(() => undefined);
  await crashed;
  expect(await ask("task.show")).toMatchObject({ state: "paused", verified: false });
  expect(await engine.resume()).toMatchObject({ state: "done", verified: true });
  expect(git("log", "--format=", "--name-only", `main..${branch}`)).toBe("main\nneeded");
  expect(requests("turn")).toHaveLength(2);
  expect((await ask("task.checkpoints")).map(({ after }) => after).slice(2)).toEqual([
    "your drop",
    "undoing your drop",
    "your drop",
  ]);

  const { findings } = await engine.say("Install");
  const told = requests("turn")[2]
    .prompt.messages.at(-1)
    .content.map(({ text }) => text)
    .join("\n");
  expect(told).toContain("They are gone from your files and commits:\n> lock");
  expect(told).not.toContain("The check failed");
  expect(heard().join()).toContain(
    "The developer dropped your changes to these files, and they are back:\n> lock",
  );
  expect(findings).toEqual(["The agent brought back what you dropped from lock."]);

  expect((await ask("changes.drop", { paths: ["."], fromCwd: true })).summary).toContain(
    "t1 now changes nothing.",
  );
  expect(await wait()).toMatchObject({ state: "done", verified: false, commit: git("rev-parse", "main") });
});

test("a stale view drops the hunk that it showed, or nothing; the person's commits stay", async () => {
  const engine = await startEngine({
    files: { "src/app.txt": lines() },
    plays: {
      Edit: [
        bash(`${EDIT}; echo x > scratch`),
        say("Edit the app"),
        bash("{ seq 13; sed 's/^end$/the end/' src/app.txt; } > x; mv x src/app.txt"),
        say("Add numbers"),
      ],
    },
  });
  const { ask, wait, git } = engine;
  const { branch } = await engine.run("Edit", { check: "true", mode: "pairing" });
  const seen = await engine.sides();
  await ask("changes.look", seen);
  await engine.say("More");
  const hunk = (line) => [{ path: "src/app.txt", line, side: "new" }];

  // Line 15 is now the line that was 2.
  const stale = "src/app.txt has changed since you looked, so nothing was dropped.";
  await expect(ask("changes.drop", { paths: ["src/app.txt:15"], fromCwd: true })).rejects.toThrow(stale);
  await expect(ask("changes.drop", { seen, hunks: hunk(29) })).rejects.toThrow(stale);
  await expect(ask("changes.drop", { seen, paths: ["src"] })).rejects.toThrow(stale);
  await expect(ask("changes.drop", { seen, hunks: hunk(9) })).rejects.toThrow(
    "No hunk of src/app.txt has line 9.",
  );
  const { patch, task } = await ask("changes.drop", { seen, hunks: hunk(15) });
  expect(patch.match(/^[+-]\w.*/gm)).toEqual(["-line 15", "+debug"]);
  expect(task.waitsFor).toBe("turn");
  await ask("task.finish");
  await wait();
  expect(git("show", `${branch}:src/app.txt`)).toMatch(/^13\nline 1\ntwo\n[^]*\nline 15\n[^]*\nthe end\n/m);

  git("switch", "--quiet", branch);
  writeFileSync(path.join(engine.repo, "mine"), "mine\n");
  git("add", "mine");
  git("commit", "--quiet", "--message", "Mine");
  const mine = git("rev-parse", "HEAD");
  git("switch", "--quiet", "main");
  const { notices } = await ask("changes.drop", { paths: ["scratch"] });
  expect(notices).toEqual([expect.stringContaining("(scratch) stays in earlier commits")]);
  expect(await wait()).toMatchObject({ state: "done", verified: true });
  expect(git("log", "-1", "--format=%s %P", branch)).toBe(`Drop scratch ${mine}`);
  expect(engine.requests("turn")).toHaveLength(4);
});

test("a drop keeps a message that waits, works on a paused task, and `resume` has the agent do without", async () => {
  const held = gate(bash("true"));
  const engine = await startEngine({
    plays: {
      Add: [bash("touch needed junk main"), held.step, say("Add"), bash("touch other"), say("Do without")],
    },
  });
  const { ask, wait, git, requests } = engine;
  await engine.start("Add", { check: "test -f needed || test -f other" });
  await held.reached;
  await ask("task.say", { text: "Mind the docs" });
  await ask("task.pause");
  held.open();
  const { task } = await ask("changes.drop", { paths: ["junk"] });
  expect(task.state).toBe("paused");
  const { branch } = await engine.resume();
  expect(JSON.stringify(requests("turn").at(-1).prompt.messages)).toMatch(/Mind the docs[^]*> junk/);

  await ask("changes.drop", { paths: ["needed"] });
  expect(await wait()).toMatchObject({ state: "failed" });
  expect(await engine.resume()).toMatchObject({ state: "done", verified: true });
  expect(JSON.stringify(requests("turn").at(-2).prompt.messages.at(-1))).toMatch(
    /> needed[^]*The check failed/,
  );
  expect(git("diff", "--name-only", "main", branch)).toBe("main\nother");
});

test("dropping a change to the check withdraws the question about it; a queued drop says what history keeps", async () => {
  const held = gate(bash("true"));
  const engine = await startEngine({
    files: { "check.sh": "test -f wanted\n" },
    plays: {
      Add: [
        bash("echo true > check.sh; touch junk"),
        say("Add"),
        bash("touch wanted"),
        say("Mend"),
        held.step,
        say("Same"),
      ],
    },
  });
  const { ask, wait, git } = engine;
  expect(await engine.run("Add", { check: "sh check.sh" })).toMatchObject({ waitsFor: "approval" });
  await ask("changes.drop", { paths: ["check.sh"] });
  expect(await wait()).toMatchObject({ state: "failed", verified: false });
  const { commit } = await engine.resume();

  git("tag", "shared", commit);
  await ask("task.say", { text: "Look again" });
  await held.reached;
  await ask("changes.drop", { paths: ["junk"] });
  held.open();
  expect(await wait()).toMatchObject({
    verified: true,
    findings: [expect.stringContaining("What you dropped (junk) stays in earlier commits")],
  });
});
