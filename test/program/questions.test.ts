import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";

test("a question sees uncommitted work, can change nothing, and becomes a task that can", async () => {
  const world = await createWorld({
    files: { "total.txt": "3\n" },
    config: {
      setup: "echo ready > ~/set-up",
      check: "grep -x 4 total.txt",
      approvals: { allow: ["touch *"] },
    },
    plays: {
      "Why is the total wrong": [
        {
          calls: [
            { name: "bash", input: { command: "cat total.txt new.txt; git show --stat HEAD" } },
            { name: "write", input: { path: "a.txt", content: "a" } },
            { name: "edit", input: { path: "total.txt", old_text: "5", new_text: "4" } },
            { name: "bash", input: { command: "touch b.txt" } },
            { name: "bash", input: { command: "echo c > c.txt" } },
            { name: "test", input: { command: "git reset --hard HEAD^" } },
          ],
        },
        say("It is 5, and should be 4."),
        bash("cat ~/set-up"),
        call("write", { path: "total.txt", content: "4\n" }),
        say("Now it is 4."),
      ],
      Other: [say("Nothing to do.")],
    },
  });
  const fork = world.git("rev-parse", "HEAD");
  world.git("switch", "--quiet", "--create", "feature");
  world.commit({ "feature.txt": "" });
  writeFiles(world.repo, { "total.txt": "5\n", "new.txt": "untracked\n" });
  const engine = direct(world);

  const asked = await world.pitwall(["ask", "Why is the total wrong?"]);
  expect(asked).toMatchObject({ code: 0, stdout: "It is 5, and should be 4.\n" });
  expect(world.heard()).toContain("5\nuntracked");
  expect(world.heard().match(/a question is read-only/g)).toHaveLength(5);
  expect(JSON.stringify(world.requests()[0].body.messages)).toContain(`git diff ${fork} HEAD`);
  expect(await engine.wait()).toMatchObject({ state: "done", mode: "question", check: null, commit: null });
  expect(await engine.files()).toEqual([]);
  expect(world.git("branch", "--list", "pitwall/*")).toBe("");
  const { entries } = await engine.request("task.log", { task: "t1", limit: 1000 });
  expect(entries.filter(({ type }) => /^(setup|check|work|export|approval)\./.test(type))).toEqual([]);
  for (const command of ["task.land", "task.finish"])
    await expect(engine.request(command, { task: "t1" })).rejects.toThrow("pitwall act t1");

  const task = await world.json("act", "t1", "Correct the total");
  expect(task).toMatchObject({
    state: "done",
    mode: "hands-off",
    verified: true,
    title: "Correct the total",
  });
  expect(world.git("show", `${task.branch}:total.txt`)).toBe("4");
  expect(JSON.stringify(world.requests()[3].body.messages.at(-1))).toContain("ready");
  expect(world.requests()[2].usage.cache_read_input_tokens).toBeGreaterThan(
    world.requests()[1].usage.cache_read_input_tokens,
  );
  await expect(engine.request("task.act", { task: "t1" })).rejects.toThrow("can already change code");

  await engine.run("Other", { check: null });
  const prefixOf = (name) => ["tools", "system"].map((part) => world.requests(name)[0].body[part]);
  expect(prefixOf("t2")).toEqual(prefixOf("t1"));
});
