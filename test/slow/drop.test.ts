import { writeFileSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { lines, startEngine } from "../review/local.ts";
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
