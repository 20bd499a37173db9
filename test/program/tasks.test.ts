import { readdirSync, readFileSync, statSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld, eventually, gate, KEY, writeFiles } from "../support/world.ts";

const write = (file, content) => call("write", { path: file, content });

describe("a task", () => {
  test("ends verified on its own branch, with trailers, and leaves the checkout alone", async () => {
    const world = await createWorld({ plays: { greeting: [write("hello.txt", "hi\n"), say("Added it.")] } });
    const head = world.git("rev-parse", "HEAD");
    const { code, stdout } = await world.pitwall([
      "run",
      "Add a greeting\n\nIn a file.",
      "--check",
      "grep -q hi hello.txt",
      "--json",
    ]);

    const task = JSON.parse(stdout);
    expect(code).toBe(0);
    expect(task).toMatchObject({
      id: "t1",
      title: "Add a greeting",
      state: "done",
      reason: null,
      result: "Added it.",
      verified: true,
      branch: "pitwall/t1-add-a-greeting",
    });
    expect(task.usage.cacheRead).toBeGreaterThan(0);
    expect(task.usage.usd).toBeGreaterThan(0);
    expect(world.git("show", `${task.branch}:hello.txt`)).toBe("hi");
    const { session, agentVersion } = (await world.events("t1")).find(
      ({ type }) => type === "session.started",
    );
    expect(world.git("log", "--format=%an%n%B", `main..${task.branch}`)).toBe(
      `Test Person\nAdd a greeting\n\nAdded it.\n\nPitwall-Task: ${task.uid}\nPitwall-Session: ${session}\nPitwall-Agent-Version: ${agentVersion}`,
    );
    expect([world.git("rev-parse", "HEAD"), world.git("status", "--porcelain")]).toEqual([head, ""]);
    expect(world.requests()[0].headers).toMatchObject({
      "x-pitwall-purpose": "turn",
      "x-pitwall-task": "t1",
    });
  });

  test("without a check is done and not verified, and takes its goal from standard input", async () => {
    const world = await createWorld({ plays: { "from a pipe": [say("Nothing to do.")] } });
    const { stdout } = await world.pitwall(["run", "-", "--json"], { input: "\ufeffA goal from a pipe\r\n" });
    expect(JSON.parse(stdout)).toMatchObject({ goal: "A goal from a pipe", state: "done", verified: false });
    expect((await world.pitwall(["land", "t1"])).stderr).toContain("changed no files");
  });

  test("is checked on a clean checkout, and gets a failure back", async () => {
    const world = await createWorld({
      files: { ".gitignore": "ignored\n" },
      plays: {
        flag: [bash("touch ignored; export READY=1"), say("Done."), bash("touch tracked"), say("Now it is.")],
      },
    });
    const task = await world.json(
      "run",
      "flag",
      "--check",
      'test -e ignored -o -n "$READY" -o -e tracked || { echo no flag here; exit 4; }',
    );
    expect(task).toMatchObject({ state: "done", verified: true, result: "Done.\n\nNow it is." });
    expect(JSON.stringify(world.requests()[2].body.messages.at(-1))).toMatch(
      /check failed.*\\nno flag here\\n\[exit code 4\]/,
    );
    expect(world.git("rev-list", "--count", `main..${task.branch}`)).toBe("1");
  });

  test("fails after a bounded number of checks, keeps its work, and can be given another check", async () => {
    const world = await createWorld({
      plays: { hopeless: ["x", "y", "z"].flatMap((text) => [write("try.txt", text), say("Done.")]) },
    });
    const { code, stdout } = await world.pitwall(["run", "hopeless", "--check", "exit 1", "--json"]);
    expect([code, JSON.parse(stdout)]).toMatchObject([
      1,
      { state: "failed", verified: false, reason: expect.stringContaining("3 times") },
    ]);
    expect(world.git("branch", "--list", "pitwall/*")).toBe("");
    expect((await world.pitwall(["diff", "t1"])).stdout).toContain("+++ b/try.txt");
    expect((await world.pitwall(["land", "t1"])).code).toBe(1);

    await world.json("resume", "t1", "--check", "test -e try.txt");
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  });

  test("runs the set-up in its workspace and in the check's", async () => {
    const world = await createWorld({
      files: {
        ".gitignore": "deps\n",
        "agent.config.json":
          '{ "setup": "mkdir deps && cd deps && echo ready > x", "check": "grep ready deps/x" }',
      },
      plays: { look: [bash("cat deps/x"), say("Seen.")] },
    });
    expect(await world.json("run", "look")).toMatchObject({ verified: true });
    expect(world.heard()).toBe("ready\n");
  });

  test("keeps the agent's own commits, each with the true trailers", async () => {
    const commits =
      "echo 1 > a; git add a; git commit -qm 'First' -m 'Pitwall-Task: forged'; echo 2 > b; git add b; git commit -qm Second; echo 3 > c";
    const world = await createWorld({ plays: { steps: [bash(commits), say("Done.")] } });
    const { branch, uid } = await world.json("run", "Three steps");
    const log = world.git(
      "log",
      "--reverse",
      "--format=%s %(trailers:key=Pitwall-Task,valueonly,separator=+)",
      `main..${branch}`,
    );
    expect(log.split("\n")).toEqual([`First ${uid}`, `Second ${uid}`, `Three steps ${uid}`]);
  });

  test.each(["rm -rf .git", "git checkout -q --orphan other", "git commit -q --amend -m Rewritten"])(
    "still delivers its files after `%s`",
    async (command) => {
      const world = await createWorld({
        plays: { wreck: [bash(`echo kept > new.txt; ${command}`), say("Done.")] },
      });
      const { branch, state } = await world.json("run", "wreck", "--approvals", "auto");
      expect([state, world.git("diff", "--name-only", "main", branch)]).toEqual(["done", "new.txt"]);
      expect(world.git("rev-parse", `${branch}^`)).toBe(world.git("rev-parse", "main"));
    },
  );

  test("is reopened by a message, and adds to its branch", async () => {
    const world = await createWorld({
      plays: { notes: [write("a", "1"), say("One."), bash("git status --short; echo 2 > b"), say("Two.")] },
    });
    const { branch } = await world.json("run", "Write notes", "--check", "true");
    expect(await world.json("say", "notes", "Add b as well")).toMatchObject({ verified: false });
    expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true, result: "Two." });
    expect(world.heard()).toBe("(no output)");
    expect(world.git("log", "--format=%s", `main..${branch}`)).toBe("Add b as well\nWrite notes");
  });

  test("never moves its branch while that is checked out", async () => {
    const world = await createWorld({
      plays: { notes: [write("a", "1"), say("One."), write("b", "2"), say("Two.")] },
    });
    const { branch, commit } = await world.json("run", "notes");
    world.git("switch", branch);
    await world.json("say", "t1", "More");
    expect(await world.json("wait", "t1")).toMatchObject({
      state: "done",
      reason: expect.stringContaining("checked out"),
    });
    expect(world.git("rev-parse", branch)).toBe(commit);
    await world.json("land", "t1");
    expect(world.read("b")).toBe("2");
  });

  test("opens with the repository's AGENTS.md, and has a memory snapshot in keyv", async () => {
    const world = await createWorld({
      files: { "AGENTS.md": "Use tabs." },
      plays: { tidy: [write("a", "1"), say("Tidy.")] },
    });
    const { uid } = await world.json("run", "tidy", "--check", "echo fine");
    expect(world.requests()[0].body.messages[0].content[0].text).toContain("Use tabs.");
    await world.pitwall(["engine", "stop"]);
    const row = new Sqlite(path.join(world.home, "memory.db")).prepare("SELECT * FROM keyv").get();
    expect(row.key).toContain(uid);
    expect(JSON.parse(row.value).value).toMatchObject({
      goal: "tidy",
      changedFiles: ["a"],
      lastWords: "Tidy.",
      lastCheck: { passed: true },
    });
  });

  test("never puts the key on disk or in the sandbox", async () => {
    const world = await createWorld({ plays: { look: [bash("env; cat /proc/*/environ"), say("Seen.")] } });
    await world.json("run", "look");
    expect(world.heard()).toContain("HOME=");
    expect(world.heard()).not.toContain(KEY);
    await world.pitwall(["engine", "stop"]);
    const files = readdirSync(world.home, { recursive: true }).map((name) => path.join(world.home, name));
    expect(files.filter((file) => statSync(file).isFile() && readFileSync(file).includes(KEY))).toEqual([]);
  });

  test("prints an agent's escape codes as text", async () => {
    const world = await createWorld({ plays: { loud: [say("a\x1b]52;c;aGk=\x07b\x9bc")] } });
    const outputs = [
      await world.pitwall(["run", "loud \x1b[2J"]),
      await world.pitwall(["log", "t1"]),
      await world.pitwall(["status", "--json"]),
    ];
    for (const { stdout, stderr } of outputs) expect(stdout + stderr).not.toMatch(/[\x1b\x07\x9b]/);
    expect(outputs[1].stdout).toContain("a\\x1b]52;c;aGk=\\x07b\\x9bc");
  });
});

describe("where a task starts", () => {
  test("from HEAD, saying so when there are uncommitted changes", async () => {
    const world = await createWorld({ plays: { look: [bash("ls; cat README.md"), say("Seen.")] } });
    writeFiles(world.repo, { "README.md": "changed\n", "new.txt": "new\n" });
    const { stderr } = await world.pitwall(["run", "look"]);
    expect(stderr).toMatch(/starts from HEAD.*2 files.*--include-uncommitted/);
    expect(world.heard()).toBe("README.md\n# sample\n");
    expect(world.git("status", "--porcelain")).toBe(" M README.md\n?? new.txt");
  });

  test("from the uncommitted changes when asked, without touching them", async () => {
    const world = await createWorld({ plays: { look: [bash("cat README.md new.txt"), say("Seen.")] } });
    writeFiles(world.repo, { "README.md": "changed\n", "new.txt": "new\n" });
    world.git("add", "new.txt");
    await world.json("run", "look", "--include-uncommitted");
    expect(world.heard()).toBe("changed\nnew\n");
    expect(world.git("status", "--porcelain")).toBe(" M README.md\nA  new.txt");
  });

  test("in an empty repository, where two tasks can both land", async () => {
    const world = await createWorld({
      files: null,
      plays: { first: [write("a", "1")], second: [write("b", "2")] },
    });
    for (const goal of ["first", "second"]) await world.json("run", goal);
    for (const task of ["t1", "t2"]) await world.json("land", task);
    expect([world.read("a"), world.read("b"), world.git("status", "--porcelain")]).toEqual(["1", "2", ""]);
  });

  test("in a shallow clone, from a subfolder", async () => {
    const world = await createWorld({ plays: { deep: [write("a", "1")] } });
    world.commit({ "sub/file": "x" });
    const clone = path.join(world.folder, "shallow");
    world.git("clone", "--depth=1", `file://${world.repo}`, clone);
    const { stdout } = await world.pitwall(["run", "deep", "--check", "git log && test -e a", "--json"], {
      cwd: path.join(clone, "sub"),
    });
    expect(world.git("-C", clone, "show", `${JSON.parse(stdout).branch}:a`)).toBe("1");
  });
});

describe("the pool", () => {
  test("queues tasks beyond agents.max, and a paused task gives up its slot", async () => {
    const held = gate(bash("true"));
    const world = await createWorld({
      config: { agents: { max: 1 } },
      plays: { first: [held.step], second: [say("Through.")] },
    });
    await world.start("first");
    await held.reached;
    expect(await world.start("second")).toMatchObject({ state: "queued" });
    expect((await world.pitwall(["wait", "t2", "--timeout", "0.1"])).code).toBe(124);

    await world.json("pause", "t1");
    held.open();
    expect(await world.json("wait", "t2")).toMatchObject({ state: "done" });
    await world.json("resume", "t1");
    await eventually(async () => expect(await world.json("status", "t1")).toMatchObject({ state: "done" }));
  });
});
