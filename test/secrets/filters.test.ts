import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";

const objectsOf = (world) => world.git("cat-file", "--batch-all-objects", "--batch");

async function cryptWorld(options) {
  const world = await createWorld(options);
  execFileSync("git-crypt", ["init"], { cwd: world.repo, env: world.env, stdio: "pipe" });
  world.commit({
    ".gitattributes": "vault/** filter=git-crypt diff=git-crypt\n",
    "vault/old": "CLEAR old\n",
  });
  return world;
}

test("git-crypt encrypts every commit once, and the agent, the check and the diff still read the work", async () => {
  const world = await cryptWorld({
    plays: {
      Write: [
        bash(
          "echo CLEAR draft > vault/new; git add .; git commit -qm Draft; echo CLEAR one > vault/new; cp vault/old vault/copy",
        ),
        say("Done."),
        bash(
          "git status --porcelain; cat vault/new; git mv vault/new vault/moved; echo CLEAR two > vault/new",
        ),
        say("Done."),
        bash("git status --porcelain; cat vault/moved vault/mine"),
      ],
      Drop: [bash(": > .gitattributes; echo CLEAR three > vault/third")],
      Append: [bash("echo CLEAR more >> vault/old")],
    },
  });
  const engine = direct(world);
  expect(await engine.run("Write", { check: "grep CLEAR vault/new" })).toMatchObject({
    verified: true,
    reason: null,
  });
  expect((await engine.request("task.diff", { task: "t1" })).patch).toContain("+CLEAR one");
  await engine.say("Again");
  expect(world.heard()).toBe("CLEAR one\n");

  world.commit({ other: "1\n" });
  await engine.request("task.sync", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ verified: true, reason: null });
  const { folder } = await engine.request("editor.open", { task: "t1" });
  writeFiles(folder, { "vault/mine": "CLEAR mine\n" });
  await engine.request("editor.send", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ verified: true, reason: null });
  expect(world.heard()).toBe("CLEAR one\nCLEAR mine\n");
  await engine.request("task.land", { task: "t1" });
  expect(["copy", "moved", "new", "mine"].map((name) => world.read(`vault/${name}`)).join("")).toBe(
    "CLEAR old\nCLEAR one\nCLEAR two\nCLEAR mine\n",
  );
  expect(world.git("status", "--porcelain")).toBe("");

  expect(await engine.run("Drop", { check: "grep CLEAR vault/third" })).toMatchObject({
    verified: true,
    findings: [expect.stringContaining("takes vault/third out of a filter")],
  });
  expect(await engine.run("Append")).toMatchObject({
    state: "failed",
    reason: expect.stringContaining("vault/old is encrypted, and was edited"),
  });
  expect(objectsOf(world)).not.toContain("CLEAR");
});

test("a locked git-crypt pauses the task, and subtasks merge what they wrote in one encrypted file", async () => {
  const subtask = (id) => ({ id, title: id, detail: "", needs: [], check: `grep ${id} vault/list` });
  const steps = {
    first: [bash("sed -i 1s/.*/first/ vault/list")],
    last: [bash("sed -i 9s/.*/last/ vault/list")],
    plan: [
      bash("seq -f 'CLEAR %g' 9 > vault/list"),
      call("plan", { subtasks: ["first", "last"].map(subtask) }),
    ],
  };
  const world = await cryptWorld({
    script: ({ headers, turn }) => steps[headers["x-pitwall-subtask"] ?? "plan"][turn] ?? say("Done."),
  });
  const crypt = (...args) => execFileSync("git-crypt", args, { cwd: world.repo, env: world.env });
  const key = path.join(world.folder, "key");
  crypt("export-key", key);
  crypt("lock");
  const engine = direct(world);
  expect(await engine.run("Build", { plan: true, approvals: "auto" })).toMatchObject({
    state: "paused",
    reason: expect.stringMatching(/vault\/list must pass.*git-crypt unlock/),
  });
  crypt("unlock", key);
  expect(await engine.resume()).toMatchObject({ state: "done", verified: true });
  await engine.request("task.land", { task: "t1" });
  expect(world.read("vault/list")).toMatch(/^first\nCLEAR 2\n[^]*\nlast\n$/);
  expect(objectsOf(world)).not.toContain("CLEAR");
});

test("LFS files become pointers, and their content reaches the person, a remote and a teammate", async () => {
  const world = await createWorld({
    config: { sandbox: { env: ["MY_TOKEN"] } },
    plays: {
      Change: [
        bash(
          "echo LARGE more >> a.bin; mv b.bin 'c d.bin'; echo '*.dat filter=lfs' >> .gitattributes; echo LARGE new > e.dat",
        ),
        say("Done."),
        bash("git status --porcelain; cat a.bin"),
      ],
      Leak: [bash('echo "$MY_TOKEN" > leak.bin')],
      Point: [
        bash(
          `printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\nsize 1\\n' 1 > far.bin`,
        ),
      ],
    },
  });
  world.env.MY_TOKEN = "tok-0123456789abcdef";
  world.git("lfs", "install");
  world.commit({ ".gitattributes": "*.bin filter=lfs -text\n", "a.bin": "LARGE a\n", "b.bin": "LARGE b\n" });
  const [remote, clone] = ["remote.git", "clone"].map((name) => path.join(world.folder, name));
  world.git("init", "--bare", "--initial-branch=main", remote);
  world.git("remote", "add", "origin", `file://${remote}`);
  world.git("push", "origin", "main");
  world.git("clone", `file://${remote}`, clone);

  const engine = direct(world);
  const check = "grep more a.bin && grep new e.dat && grep LARGE 'c d.bin'";
  expect(await engine.run("Change", { check })).toMatchObject({ verified: true, reason: null });
  expect((await engine.request("task.diff", { task: "t1" })).patch).toContain(" LARGE a\n+LARGE more");
  await engine.say("Look");
  expect(world.heard()).toBe("LARGE a\nLARGE more\n");
  expect((await engine.run("Leak")).reason).toContain("MY_TOKEN, in leak.bin");
  expect(() => execFileSync("grep", ["-r", world.env.MY_TOKEN, path.join(world.repo, ".git")])).toThrow();
  expect((await engine.run("Point")).reason).toContain("far.bin is a Git LFS pointer to content");

  const file = path.join(world.folder, "task.json");
  await engine.request("task.export", { task: "t1", file });
  const home = { PITWALL_HOME: path.join(world.folder, "theirs") };
  const theirs = direct({ repo: clone, env: { ...world.env, ...home } });
  try {
    const { task } = await theirs.request("task.import", { file });
    world.git("-C", clone, "switch", task.branch);
    expect(world.read("../clone/e.dat")).toBe("LARGE new\n");
  } finally {
    await world.pitwall(["engine", "stop"], { env: home });
  }

  rmSync(path.join(world.repo, ".git/lfs/objects"), { recursive: true });
  world.git("lfs", "fetch");
  await engine.request("task.land", { task: "t1" });
  expect([world.read("a.bin"), world.git("status", "--porcelain")]).toEqual(["LARGE a\nLARGE more\n", ""]);
  world.git("push", "origin", "main");
  world.git("lfs", "fsck");
  expect(objectsOf(world)).not.toContain("LARGE");
});

test("a filter is the person's own script under the person's own rules, or the work is refused", async () => {
  const world = await createWorld({
    files: { "rot.sh": "tr a-z n-za-m\n" },
    plays: {
      Write: [
        bash(
          "echo 'touch ran; cat' > rot.sh; echo clear > new.rot; echo clear > new.own; cp old.rot copy.rot",
        ),
      ],
      Append: [bash("echo more >> old.rot")],
      Widen: [bash("echo '*.txt filter=rot' >> .gitattributes; echo a > a.txt")],
      Other: [bash("echo Upper > a.low")],
      Late: [bash("echo late > a.late")],
    },
  });
  for (const way of ["clean", "smudge"]) world.git("config", `filter.rot.${way}`, "sh ./rot.sh");
  world.commit({ ".gitattributes": "*.rot filter=rot\n*.low filter=lower\n", "old.rot": "older\n" });
  writeFiles(world.repo, { ".git/info/attributes": "*.own filter=rot\n" });
  const engine = direct(world);
  const { branch, verified } = await engine.run("Write", {
    check: "grep clear new.rot && grep clear new.own",
  });
  expect(["new.rot", "new.own", "copy.rot"].map((file) => world.git("show", `${branch}:${file}`))).toEqual([
    "pyrne",
    "pyrne",
    "byqre",
  ]);
  expect([verified, existsSync(path.join(world.repo, "ran"))]).toEqual([true, false]);
  expect((await engine.run("Append")).reason).toContain("old.rot is encoded by the filter rot");
  expect((await engine.run("Widen")).reason).toContain("Only the developer may add that rule");

  // The check sees what a checkout would, which here is not what the agent wrote.
  expect((await engine.run("Other", { check: "grep upper a.low" })).reason).toContain(
    "filter lower before it reaches",
  );
  world.git("config", "filter.lower.clean", "no-such-program");
  expect((await engine.resume("t4")).reason).toMatch(/filter lower failed on a.low \(.*no-such-program/);
  world.git("config", "filter.lower.clean", "tr A-Z a-z");
  expect(await engine.resume("t4")).toMatchObject({ state: "done", verified: true });

  await engine.run("Late");
  writeFiles(world.env.HOME, { ".config/git/attributes": "*.late filter=rot\n" });
  await expect(engine.request("task.land", { task: "t5" })).rejects.toThrow(
    /a.late has not been through.*say t5/,
  );
  await engine.say("Finish again", "t5");
  await engine.request("task.land", { task: "t5" });
  expect([world.git("show", "main:a.late"), world.read("a.late")]).toEqual(["yngr", "late\n"]);
});
