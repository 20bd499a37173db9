import { readFileSync } from "node:fs";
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
