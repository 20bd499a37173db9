import { writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";
import { lines, startEngine } from "./local.ts";

const EDIT = "sed -i 's/^line 2$/two/; s/^line 15$/debug/; s/^line 29$/end/' src/app.txt";

test("files, folders and a hunk leave the result and its history, from a subfolder and without a key", async () => {
  const world = await createWorld({
    files: {
      "src/app.txt": lines(),
      "old.txt": lines({ 1: "old" }),
      "gone.txt": "kept\n",
      "run.sh": "true\n",
    },
    plays: {
      Tidy: [
        bash("echo SCRATCH > scratch.txt && git add -A && git commit -qm 'Try something'"),
        bash(`${EDIT} && echo MORE >> scratch.txt && git commit -qam 'Edit the app'`),
        bash(
          "mkdir tmp; printf 'a\\0b' > tmp/bin; echo x > tmp/$'caf\\xe9'; echo x > 'src/é *:3'; git mv old.txt new.txt; rm gone.txt; chmod +x run.sh",
        ),
        say("Tidy the app"),
      ],
    },
  });
  const { branch } = await world.json("run", "Tidy", "--check", "grep -q two src/app.txt");
  const asked = world.requests().length;
  await world.pitwall(["engine", "stop"]);
  const options = { cwd: path.join(world.repo, "src"), env: { ANTHROPIC_API_KEY: "" } };

  const missing = await world.pitwall(["drop", "t1", "é *:3", "scratch.txt"], options);
  expect(missing.stderr).toMatch(
    /^.*t1 has not changed src\/scratch\.txt\. It has changed .* Nothing was dropped\./,
  );
  const paths = [
    "../scratch.txt",
    "../tmp/",
    "é *:3",
    "../new.txt",
    "../gone.txt",
    "../run.sh",
    "app.txt:15",
  ];
  const dropped = await world.pitwall(["drop", "t1", ...paths, "--json"], options);

  expect(JSON.parse(dropped.stdout)).toMatchObject({ state: "done", verified: true });
  expect(world.requests()).toHaveLength(asked);
  expect(world.git("log", "--format=%s", "--name-only", `main..${branch}`)).toBe(
    "Edit the app\n\nsrc/app.txt",
  );
  expect(world.git("log", "-p", `main..${branch}`)).not.toMatch(/SCRATCH|debug/);
  expect(world.git("show", `${branch}:src/app.txt`)).toBe(lines({ 2: "two", 29: "end" }).trimEnd());
  expect(world.git("log", "-1", branch)).toContain("Pitwall-Task:");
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
  expect(notices).toEqual([expect.stringContaining("It stays in earlier commits")]);
  expect(await wait()).toMatchObject({ state: "done", verified: true });
  expect(git("log", "-1", "--format=%s %P", branch)).toBe(`Drop scratch ${mine}`);
  expect(engine.requests("turn")).toHaveLength(4);
});
