import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";

const LINES = "1\n2\n3\n4\n5\n6\n7\n";

function worktree(world, folder) {
  return {
    folder,
    read: (file) => readFileSync(path.join(folder, file), "utf8"),
    git: (...args) => execFileSync("git", args, { cwd: folder, env: world.env, encoding: "utf8" }).trimEnd(),
  };
}

test("edits and commits from the editor reach the agent and the branch, as the person's", async () => {
  const world = await createWorld({
    plays: {
      Greet: [
        bash(
          "echo 'hello from the agent' > greeting; printf '#!/bin/sh\\nexit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*",
        ),
        say("Greeted."),
        bash("cat greeting note; git log -2 --format=%s"),
        say("Kept them."),
        say("Seen."),
      ],
    },
  });
  const engine = direct(world);
  world.git("lfs", "install", "--skip-repo");
  writeFiles(world.repo, { ".git/info/exclude": "scratch\n" });
  await engine.run("Greet", { check: "test -s greeting" });
  const EDITOR =
    "echo mine > note; git add note; git commit -qm 'My note'; echo 'typed by a person' >> greeting; test -d";
  const opened = await world.pitwall(["open", "t1", "--json"], { env: { EDITOR } });
  expect(JSON.parse(opened.stdout).sent).toEqual(["greeting", "note"]);
  const task = await engine.wait();
  expect(task).toMatchObject({ state: "done", verified: true });
  expect(JSON.stringify(world.requests().at(-2).body.messages.at(-1))).toContain("in their own editor");
  expect(world.heard()).toBe("hello from the agent\ntyped by a person\nmine\nEdit by hand\nMy note\n");
  expect(
    world.git("log", "--format=%s|%(trailers:key=Pitwall-Task,valueonly,separator=+)", task.branch),
  ).toBe(`Edit by hand|\nMy note|\nGreet|${task.uid}\nStart|`);
  expect([world.git("status", "--porcelain"), world.git("worktree", "list").split("\n").length]).toEqual([
    "",
    1,
  ]);

  // What is saved later holds a landing up, and goes along with the next message.
  const mine = worktree(world, (await world.pitwall(["open", "t1", "--path"])).stdout.trim());
  writeFiles(mine.folder, {
    later: "later\n",
    ".gitignore": ".env\n",
    ".env": "A=1\n",
    ".gitattributes": "later filter=lfs\n",
    ...{ "node_modules/a/b": "", ".idea/workspace.xml": "", ".later.swp": "", scratch: "" },
  });
  await expect(engine.request("task.land", { task: "t1" })).rejects.toThrow("pitwall open t1 --send");
  await expect(engine.request("task.remove", { task: "t1", force: true })).rejects.toThrow("edits of yours");
  await engine.say("Look");
  await engine.request("task.land", { task: "t1", squash: true });
  expect(world.git("ls-files")).toBe(".gitattributes\n.gitignore\nREADME.md\ngreeting\nlater\nnote");
  expect(world.git("show", "HEAD:later")).toContain("oid sha256:");
  expect(world.read("later")).toBe("later\n");
  expect((await world.json("why", "greeting:1")).session).toEqual(expect.any(String));
  expect((await world.json("why", "greeting:2")).session).toBeNull();

  expect((await engine.request("task.archive", { task: "t1" })).notices).toEqual([
    expect.stringContaining("ignored .env"),
  ]);
  for (const file of [".env", ".later.swp", "scratch"]) rmSync(path.join(mine.folder, file));
  await engine.request("task.archive", { task: "t1" });
  expect(existsSync(mine.folder)).toBe(false);
});

test("an agent that changes the ignore rules is not sent the person's ignored files", async () => {
  const world = await createWorld({
    files: { ".gitignore": ".env\n" },
    plays: { Work: [bash("echo a > a"), say("Done."), bash("echo '!.env' > .gitignore")] },
  });
  const engine = direct(world);
  await engine.run("Work");
  const { folder } = await engine.request("editor.open", { task: "t1" });
  writeFiles(folder, { ".env": "A=1\n" });
  await engine.say("Go on");
  expect((await engine.request("editor.open", { task: "t1" })).notices).toEqual([
    expect.stringContaining("no longer ignores your .env"),
  ]);
  expect((await engine.request("editor.send", { task: "t1" })).files).toEqual([]);
});

test("the folder follows a running agent, and the person's lines win over the agent's", async () => {
  const [first, second] = [
    gate(bash("echo b > b")),
    gate(bash("sed -i 's/1/agent/; s/7/seven/' a; echo x > gone")),
  ];
  const third = gate(bash("true"));
  const world = await createWorld({
    files: { a: LINES, gone: "\n" },
    plays: {
      Work: [
        first.step,
        second.step,
        third.step,
        bash("sed -i s/person/again/ a"),
        say("Done."),
        say("It must be so."),
      ],
    },
  });
  const engine = direct(world);
  await engine.start("Work");
  await first.reached;
  const mine = worktree(world, (await engine.request("editor.open", { task: "t1" })).folder);
  writeFiles(mine.folder, { a: LINES.replace("1", "person") });
  rmSync(path.join(mine.folder, "gone"));
  first.open();
  await eventually(() => expect(mine.read("b")).toBe("b\n"));
  second.open();
  await third.reached;
  expect((await engine.request("editor.open", { task: "t1" })).notices).toEqual([
    expect.stringContaining("behind"),
  ]);
  expect(mine.read("a")).toBe(LINES.replace("1", "person"));

  mine.git("switch", "--quiet", "--detach");
  await expect(engine.request("editor.send", { task: "t1" })).rejects.toThrow("git switch t1");
  mine.git("switch", "--quiet", "t1");
  expect((await world.pitwall(["open", "t1", "--send"])).stdout).toBe(
    "Your edits to 2 files go to t1's agent.\n",
  );
  third.open();
  const task = await engine.wait();
  expect(JSON.stringify(world.requests()[3].body.messages.at(-1))).toContain("theirs replaced yours");
  expect(world.git("show", `${task.branch}~:a`)).toBe("person\n2\n3\n4\n5\n6\nseven");
  expect(world.git("ls-tree", "--name-only", task.branch)).toBe("a\nb");
  expect(world.heard()).toContain("You have changed lines that a person wrote");
  expect(task.findings).toEqual([expect.stringContaining("lines that a person wrote, in a.")]);
});
