import { execFileSync } from "node:child_process";
import { existsSync, rmSync, utimesSync } from "node:fs";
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
      Enlarge: [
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
  expect(await engine.run("Enlarge", { check })).toMatchObject({ verified: true, reason: null });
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

async function rotWorld(files, options) {
  const world = await createWorld({ files: { "rot.sh": "tr a-z n-za-m\n" }, ...options });
  for (const way of ["clean", "smudge"]) world.git("config", `filter.rot.${way}`, "sh ./rot.sh");
  world.commit({ ".gitattributes": "*.rot filter=rot\n", ...files });
  return world;
}

/** The person's own git would run the agent's script too. */
const unfiltered = (world, ...args) =>
  world.git("-c", "filter.rot.clean=", "-c", "filter.rot.smudge=", ...args);

test("no filter runs from an agent's unlanded files, and one that fails is quoted as the person wrote it", async () => {
  const world = await rotWorld(
    { "old.rot": "older\n" },
    {
      plays: {
        Script: [bash("echo 'touch .git/ran; cat' > rot.sh"), say("Done."), bash("echo clear > new.rot")],
        Other: [bash("echo other > other.rot")],
      },
    },
  );
  const engine = direct(world);
  const paused = {
    state: "paused",
    reason: expect.stringMatching(/filter rot was not run.*\(rot.sh\).*Switch/),
  };
  const { branch } = await engine.run("Script");
  unfiltered(world, "restore", "--source", branch, "rot.sh");
  expect(await engine.run("Other")).toMatchObject(paused);
  unfiltered(world, "restore", "rot.sh");
  unfiltered(world, "switch", "-c", "copy", branch);
  expect(await engine.resume("t2")).toMatchObject(paused);
  unfiltered(world, "switch", branch);
  expect(await engine.say("More")).toMatchObject(paused);
  unfiltered(world, "branch", "-D", "copy");

  utimesSync(path.join(world.repo, "old.rot"), 1, 1);
  await expect(engine.start("Other", { includeUncommitted: true })).rejects.toThrow(/filter rot was not run/);
  unfiltered(world, "switch", "--force", "main");
  expect(await engine.resume("t2")).toMatchObject({ state: "done" });
  expect(await engine.resume()).toMatchObject({ state: "done" });
  unfiltered(world, "switch", "--force", branch);
  await expect(engine.request("task.land", { task: "t2" })).rejects.toThrow(
    /filter rot was not run.*\nNothing was changed/,
  );
  unfiltered(world, "switch", "--force", "main");
  expect(existsSync(path.join(world.repo, ".git/ran"))).toBe(false);
  expect(world.git("show", `${branch}:new.rot`)).toBe("pyrne");

  world.git("config", "filter.rot.smudge", "no-such-program");
  world.git("config", "filter.rot.required", "true");
  const { message } = await engine.request("task.land", { task: "t2" }).catch((error) => error);
  expect(message).toContain("external filter 'no-such-program' failed");
  expect(message).not.toContain("PITWALL");
});

test("a conflict that an agent cannot merge is left to the person, who settles it on the task's branch", async () => {
  const world = await cryptWorld({
    plays: {
      Replace: [
        bash("echo CLEAR agent > vault/old; echo LARGE agent > d.bin; printf 'a\\0' > logo; echo a > text"),
      ],
    },
  });
  world.git("lfs", "install");
  const version = (name) => ({ "d.bin": `LARGE ${name}\n`, logo: `${name}\0`, text: `${name}\n` });
  world.commit({ ".gitattributes": `${world.read(".gitattributes")}*.bin filter=lfs\n`, ...version("old") });
  const engine = direct(world);
  const { branch } = await engine.run("Replace", { check: "true" });
  world.commit({ "vault/old": "CLEAR person\n", ...version("person") });
  const refusal =
    /conflicts with main in d.bin, vault\/old, logo, which.*Nothing was changed.*git switch pitwall/;
  for (const command of ["task.land", "task.resolve", "task.sync"])
    await expect(engine.request(command, { task: "t1" })).rejects.toThrow(refusal);
  expect(await engine.wait()).toMatchObject({ state: "done", verified: true, findings: [] });

  world.git("switch", branch);
  expect(() => world.git("merge", "main")).toThrow();
  world.commit({ "vault/old": "CLEAR both\n", ...version("both") });
  world.git("switch", "main");
  await engine.request("task.land", { task: "t1" });
  expect([world.read("vault/old"), world.read("d.bin")]).toEqual(["CLEAR both\n", "LARGE both\n"]);
  expect(objectsOf(world)).not.toContain("CLEAR");
});

test("a queued sync is given up at a conflict in an encrypted file", async () => {
  const world = await cryptWorld({ plays: { Replace: [bash("echo CLEAR agent > vault/old")] } });
  const engine = direct(world);
  const clean = world.git("config", "filter.git-crypt.clean");
  world.git("config", "--unset", "filter.git-crypt.clean");
  world.git("config", "filter.git-crypt.required", "false");
  const { branch, state } = await engine.run("Replace");
  expect(state).toBe("paused");
  world.git("config", "filter.git-crypt.clean", clean);
  world.commit({ "vault/old": "CLEAR person\n" });
  // Behind a queued edit, `sync` cannot tell at once.
  const { folder } = await engine.request("editor.open", { task: "t1" });
  writeFiles(folder, { note: "1\n" });
  await engine.request("editor.send", { task: "t1" });
  await engine.request("task.sync", { task: "t1" });
  expect(await engine.resume()).toMatchObject({
    state: "done",
    findings: [expect.stringMatching(/sync was given up.*vault\/old/)],
  });
  expect(world.git("cat-file", "--filters", `${branch}:vault/old`)).toBe("CLEAR agent");
});

test("the check gets LFS content that is newer than the task", async () => {
  const world = await createWorld({
    script: ({ turn }) => (turn === 0 ? bash("mktemp -p .") : say("Done.")),
  });
  world.git("lfs", "install");
  world.git("config", "lfs.storage", "large");
  world.commit({ ".gitattributes": "*.bin filter=lfs -text\n", "d.bin": "LARGE 1\n" });
  const engine = direct(world);
  const check = 'test -z "$(grep -L LARGE *.bin)"';
  const [, , { branch }] = [
    await engine.run("A", { check }),
    await engine.run("B", { check }),
    await engine.run("C", { check }),
  ];
  world.commit({ "d.bin": "LARGE 2\n" });
  await engine.request("task.land", { task: "t1" });
  world.commit({ "d.bin": "LARGE 3\n" });
  await engine.request("task.resolve", { task: "t2" });
  expect(await engine.wait("t2")).toMatchObject({ state: "done", verified: true });
  world.git("switch", branch);
  world.commit({ "e.bin": "LARGE 4\n" });
  world.git("switch", "main");
  await engine.request("task.land", { task: "t3" });
  expect(world.read("e.bin")).toBe("LARGE 4\n");
});

test("rules count that the person commits on the base branch or the task's, whatever they have checked out", async () => {
  const world = await rotWorld(
    {},
    {
      plays: {
        Write: [
          bash("echo '*.agent filter=rot' >> .gitattributes"),
          say("Done."),
          bash("echo clear > a.base; echo clear > a.own"),
          say("Done."),
          bash("echo other > a.agent"),
        ],
      },
    },
  );
  const engine = direct(world);
  const { branch } = await engine.run("Write");
  world.git("branch", "feature");
  world.commit({ ".gitattributes": "*.base filter=rot\n" });
  world.git("switch", branch);
  world.commit({ ".gitattributes": `${world.read(".gitattributes")}*.own filter=rot\n` });
  world.git("switch", "feature");
  expect(await engine.say("More")).toMatchObject({ state: "done", reason: null });
  expect(["a.base", "a.own"].map((file) => world.git("show", `${branch}:${file}`))).toEqual([
    "pyrne",
    "pyrne",
  ]);
  expect((await engine.say("More")).reason).toContain(
    "a.agent is under the filter rot only by the work's own",
  );
});

test("git's clean merge of two stored forms is not filtered again", async () => {
  const lines = (first, last) =>
    `${first}\n${[..."bcdefg"].map((letter) => `line ${letter}\n`).join("")}${last}\n`;
  const write = (first, last) => bash(`printf '${lines(first, last)}' > a.rot`);
  const subtask = (id) => ({ id, title: id, detail: "", needs: [], check: `grep ${id} a.rot` });
  const steps = {
    first: [write("first", "person")],
    last: [write("agent", "last")],
    plan: [call("plan", { subtasks: ["first", "last"].map(subtask) })],
    task: [write("agent", "line h")],
  };
  let root = "task";
  const world = await rotWorld(
    { "a.rot": lines("line a", "line h") },
    { script: ({ headers, turn }) => steps[headers["x-pitwall-subtask"] ?? root][turn] ?? say("Done.") },
  );
  const engine = direct(world);
  await engine.run("Write", { check: "! grep person a.rot" });
  world.commit({ "a.rot": lines("clash", "line h") });
  await expect(engine.request("task.sync", { task: "t1" })).rejects.toThrow(
    "a.rot, which an agent cannot merge",
  );
  world.commit({ "a.rot": lines("line a", "person") });
  await engine.request("task.sync", { task: "t1" });
  expect(await engine.wait()).toMatchObject({
    verified: true,
    findings: [expect.stringContaining("Your lines were merged into a.rot")],
  });
  await engine.request("task.land", { task: "t1" });
  expect(world.read("a.rot")).toBe(lines("agent", "person"));

  root = "plan";
  expect(await engine.run("Build", { plan: true, approvals: "auto" })).toMatchObject({ verified: true });
  await engine.request("task.land", { task: "t2" });
  expect(world.read("a.rot")).toBe(lines("first", "last"));
});
