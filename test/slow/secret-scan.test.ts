import { readdirSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";

const KEY = "q8Zr2LmX0vT7bN4kW9sD";
const SHARED = "dev-password-1234";

async function worldWith(plays) {
  const world = await createWorld({
    plays,
    files: {
      ".gitignore": ".env\n.npmrc\n",
      ".worktreeinclude": ".env\n.npmrc\n",
      "compose.txt": `${SHARED}\n`,
    },
  });
  writeFiles(world.repo, { ".env": `API_KEY=${KEY}\nDB_PASSWORD=${SHARED}\nMODE=a\n` });
  /** Every object of the person's repository, whether or not a ref leads to it. */
  const objects = () => world.git("cat-file", "--batch-all-objects", "--batch");
  return { world, objects, engine: direct(world) };
}

const value = "$(sed -n s/API_KEY=//p .env)";

test("work with a secret goes back to the agent, and gets through once it is gone", async () => {
  const { world, engine, objects } = await worldWith({
    Backup: [
      bash("sed -i.bak s/=a/=b/ .env; echo work > work; git add --all; git commit -qm Mine"),
      say("Done."),
      bash("rm .env.bak"),
    ],
    Message: [
      bash(
        `echo a > a; git add a; git commit -qm Good; git commit -q --allow-empty -m "${value}"; echo b > b`,
      ),
    ],
    Harmless: [bash(`cp compose.txt copy.txt; echo TOKEN=ghp_${"a1B2c3D4e5F6".repeat(3)} > fixture`)],
  });
  const task = await engine.run("Backup");
  expect(task).toMatchObject({ state: "done", findings: [expect.stringContaining("joined into one")] });
  const said = JSON.stringify(world.requests().map(({ body }) => body.messages));
  expect(said).toContain("the value of API_KEY, in .env.bak");
  expect(said).not.toContain(KEY);
  await engine.request("task.land", { task: "t1" });
  expect(world.git("ls-files")).toBe(".gitignore\n.worktreeinclude\ncompose.txt\nwork");

  const { branch } = await engine.run("Message");
  expect(world.git("log", "--format=%s", `main..${branch}`)).toBe("Message\nGood");
  expect(await engine.run("Harmless")).toMatchObject({ state: "done", reason: null, findings: [] });
  expect(objects()).not.toContain(KEY);
});

test("an agent that leaves a secret in is stopped, wherever it is, and the work is kept", async () => {
  const { world, engine, objects } = await worldWith({
    Hide: [
      bash(
        [
          `{ head -c 65530 /dev/zero; echo ${value}; } > binary`,
          `touch "name-${value}"; ln -s "${value}" link; base64 .env > encoded; tar czf backup.tgz .env`,
        ].join(";"),
      ),
      ...Array(3).fill(say("Done.")),
      bash("rm binary name-* link encoded backup.tgz; python3 -m zipfile -c backup.zip .env"),
      say("Done."),
      bash("rm backup.zip; echo work > work"),
    ],
  });
  const { state, reason } = await engine.run("Hide");
  expect([state, world.requests().length]).toEqual(["failed", 4]);
  for (const place of ["binary", "name-[secret API_KEY]", "link", "encoded", "backup.tgz", "pitwall say t1"])
    expect(reason).toContain(place);
  expect(await engine.files()).toContain("binary");
  expect((await world.pitwall(["export", "t1"])).stderr).toContain("the value of API_KEY, in binary");
  expect([world.git("branch"), objects().includes(KEY)]).toEqual(["* main", false]);

  expect((await engine.say("Clean up")).state).toBe("done");
  expect(JSON.stringify(world.requests().at(-1).body.messages)).toContain("API_KEY, in backup.zip");
});

test("after a restart, secrets are masked, and finished work that holds one cannot leave", async () => {
  const later = "Later-7Hq2Zx9Lm4Vb";
  const { world, engine } = await worldWith({
    Write: [bash(`echo ${later} > notes`), say("Done."), bash("cat .npmrc; echo none > notes")],
  });
  await engine.run("Write");
  world.commit({ other: "1\n" });
  writeFiles(world.repo, { ".npmrc": `//npm.example/:_authToken=${later}\n` });
  await world.killEngine();
  for (const command of [["land"], ["land", "--resolve"], ["land", "--pr"], ["export"]])
    expect((await world.pitwall([...command, "t1"])).stderr).toContain("the value of _authToken, in notes");
  expect(world.git("ls-files")).not.toContain("notes");

  await world.killEngine();
  await engine.say(`Remove ${later}`);
  expect(world.heard()).toContain("_authToken=[secret _authToken]");
  expect(JSON.stringify(world.requests().at(-1).body.messages)).toContain("Remove [secret _authToken]");
  await engine.request("task.land", { task: "t1" });
  expect(world.git("log", "--patch", "main")).not.toContain(later);
  const { file } = await world.json("export", "t1", "--transcripts");
  expect(readFileSync(file, "utf8")).not.toContain(later);
});

test("a plan's first commit and its subtasks are held back too", async () => {
  const plan = call("plan", {
    subtasks: [{ id: "one", title: "Part one", detail: "", needs: [], check: "test -f one" }],
  });
  const world = await createWorld({
    files: { ".gitignore": ".env\n", ".worktreeinclude": ".env\n" },
    script: ({ headers, turn }) =>
      (headers["x-pitwall-subtask"]
        ? [bash("cp .env copy; touch one"), say("Done."), bash("rm copy")]
        : [bash("cp .env sample"), plan, bash("rm sample"), plan])[turn] ?? say("Done."),
  });
  writeFiles(world.repo, { ".env": `API_KEY=${KEY}\n` });
  const task = await direct(world).run("Build", { plan: true, approvals: "auto" });
  expect([task.state, world.git("ls-tree", "--name-only", task.branch)]).toEqual([
    "done",
    ".gitignore\n.worktreeinclude\none",
  ]);
  expect(world.git("cat-file", "--batch-all-objects", "--batch")).not.toContain(KEY);
});

test("a secret that a command prints is starred out in the live terminal", async () => {
  const held = gate(say("Done."));
  const { engine } = await worldWith({ Show: [bash("cat .env"), held.step] });
  await engine.start("Show");
  await held.reached;
  await eventually(async () => {
    const rows = await engine.request("task.terminal", { task: "t1", cols: 20 });
    expect(rows.join("")).toContain(`API_KEY=${"*".repeat(KEY.length)}`);
  });
  held.open();
  await engine.wait();
});

test("a secret in uncommitted changes starts no task, and a question about it cannot become one", async () => {
  const { world, engine, objects } = await worldWith({
    Why: [say("Because."), bash(`echo work > work; echo ${SHARED} > copy; echo /reset-password > route`)],
  });
  writeFiles(world.repo, {
    ".env": `API_KEY=${KEY}\nDB_PASSWORD=${SHARED}\nPASSWORD_RESET_ROUTE=/reset-password\n`,
    "notes.txt": `${KEY}\n`,
    "draft.txt": `${SHARED}\n`,
  });
  await expect(engine.start("Work", { includeUncommitted: true })).rejects.toThrow(
    /API_KEY, in notes.txt, .*without --include-uncommitted/,
  );
  expect((await engine.run("Why", { mode: "question" })).result).toBe("Because.");
  await expect(engine.request("task.act", { task: "t1" })).rejects.toThrow(/in notes.txt, .*pitwall act t1/);

  rmSync(path.join(world.repo, "notes.txt"));
  await engine.request("task.act", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ state: "done", findings: [] });
  expect(objects()).not.toContain(KEY);

  // It turns out to be a secret only later.
  writeFiles(world.repo, { "later.txt": "Later-7Hq2Zx9Lm4Vb\n" });
  await engine.run("Why", { includeUncommitted: true });
  await engine.say("Go on", "t2");
  writeFiles(world.repo, { ".npmrc": "_authToken=Later-7Hq2Zx9Lm4Vb\n" });
  await expect(engine.request("task.land", { task: "t2" })).rejects.toThrow(
    /uncommitted changes .* _authToken, in later.txt/,
  );
});

test("a person's commit lets a secret stay in its file, and excuses no copy, even once it is withdrawn", async () => {
  const copy = [bash("cp .env .env.bak; echo more >> work"), say("Done."), bash("rm .env.bak"), say("Done.")];
  const { world, engine } = await worldWith({
    Keep: [bash("echo work > work"), say("Done."), ...copy],
    Withdraw: [
      bash("echo work > work"),
      say("Done."),
      bash("cp .env work"),
      say("Done."),
      bash("echo new > work"),
    ],
  });
  for (const [alias, goal, place] of [
    ["t1", "Keep", ".env.bak"],
    ["t2", "Withdraw", "work"],
  ]) {
    const { branch } = await engine.run(goal);
    world.git("switch", branch);
    world.commit({ work: `${KEY}\n` });
    await engine.files(alias);
    if (goal === "Withdraw") world.git("reset", "--hard", "HEAD~");
    world.git("switch", "main");
    expect(await engine.say("Go on", alias)).toMatchObject({ state: "done", reason: null, findings: [] });
    expect(JSON.stringify(world.requests(alias).at(-1).body.messages)).toContain(`of API_KEY, in ${place}.`);
    expect(world.git("show", `${branch}:work`)).toBe(goal === "Keep" ? `${KEY}\nmore` : "new");
  }
});

test("a restart forgets no secret that the person has replaced since, and stores none", async () => {
  const held = gate(say("Done."));
  const { world, engine, objects } = await worldWith({
    Copy: [
      bash("cp .env .env.bak; base64 .npmrc > encoded"),
      ...Array(3).fill(say("Done.")),
      bash("echo more | tee -a .env.bak encoded; cat .env.bak"),
    ],
    Early: [bash("cp .env early"), held.step],
  });
  writeFiles(world.repo, { ".npmrc": "_authToken=Later-7Hq2Zx9Lm4Vb\n" });
  expect((await engine.run("Copy")).state).toBe("failed");
  await engine.start("Early");
  await held.reached;
  await world.killEngine();
  held.open();
  writeFiles(world.repo, { ".env": "API_KEY=another-8Zr2LmX0\n", ".npmrc": "\n" });

  // This one was stopped before any scan.
  expect((await engine.resume("t2")).reason).toContain("API_KEY, in early");
  await world.killEngine();
  const { reason } = await engine.say("Go on");
  expect(reason).toContain("API_KEY, in .env.bak; the value of _authToken, in encoded");
  expect(JSON.stringify(world.model.requests.map(({ body }) => body)) + objects()).not.toContain(KEY);

  const projects = path.join(world.home, "projects");
  const folder = path.join(projects, readdirSync(projects)[0], "store.git", "secrets");
  const stored = readdirSync(folder).map((task) => readFileSync(path.join(folder, task), "utf8"));
  expect([stored.length, stored.join().includes(KEY)]).toEqual([2, false]);
});

test("a secret in the person's own edits is not sent, and they are told", async () => {
  const { world, engine } = await worldWith({ Write: [bash("echo work > work")] });
  const { branch } = await engine.run("Write");
  const { folder } = await engine.request("editor.open", { task: "t1" });
  const send = () => engine.request("editor.send", { task: "t1" });
  writeFiles(folder, { work: `work\n${KEY}\n` });
  await expect(send()).rejects.toThrow("hold the value of API_KEY, in work. Nothing was sent. Take");
  world.git("-C", folder, "commit", "-am", "Mine");
  writeFiles(folder, { work: `work\n${SHARED}\n` });
  const { message } = await engine.say("Go on").catch((error) => error);
  expect(world.requests().length).toBe(2);

  world.git("-C", folder, "reset", /git reset (\w+)/.exec(message)[1]);
  await send();
  expect(await engine.wait()).toMatchObject({ state: "done", findings: [] });
  expect(world.git("log", "--format=%s", `main..${branch}`)).toBe("Edit by hand\nWrite");
});

test("an agent that deletes its file with a secret is not told to put back a person's lines in it", async () => {
  const { world, engine } = await worldWith({
    Copy: [bash("cp .env copy"), ...Array(3).fill(say("Done.")), bash("rm copy; echo work > work")],
  });
  await engine.run("Copy");
  const { folder } = await engine.request("editor.open", { task: "t1" });
  writeFiles(folder, { copy: `API_KEY=${KEY}\nMODE=mine\n` });
  await engine.request("editor.send", { task: "t1" });
  expect(await engine.wait()).toMatchObject({ state: "done", findings: [expect.stringContaining("joined")] });
  expect(JSON.stringify(world.requests().at(-1).body.messages)).not.toContain("Put theirs back");
});

test("an included file with too many secrets to mask is refused before a task starts", async () => {
  const { world, engine } = await worldWith({ Work: [say("Done.")] });
  const lines = Array.from({ length: 2001 }, (_, n) => `TOKEN_${n}=${n}-${KEY}\n`);
  writeFiles(world.repo, { ".env": lines.join("") });
  await expect(engine.start("Work")).rejects.toThrow(/matches \.env, .*too many to mask.*split the file/);

  writeFiles(world.repo, { ".env": lines[0] });
  expect(await engine.run("Work", { mode: "question" })).toMatchObject({ id: "t1", result: "Done." });
});
