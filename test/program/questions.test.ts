import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";

test("a question sees uncommitted work as it is now, can change nothing, and becomes a task that can", async () => {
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
        bash("cat total.txt new.txt; git status --short"),
        say("Now it is 6."),
        say("As before."),
        bash("cat ~/set-up"),
        call("write", { path: "total.txt", content: "4\n" }),
        say("Now it is 4."),
      ],
      Other: [say("Nothing to do.")],
      "And on main": [bash("cat total.txt; ls"), say("It is 3."), bash("cat total.txt"), say("Still 3.")],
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

  world.commit({ "new.txt": "committed\n" });
  writeFiles(world.repo, { "total.txt": "6\n" });
  expect(await engine.say("And now?")).toMatchObject({ state: "done", result: "Now it is 6." });
  const [told, seen] = world
    .requests()
    .slice(2)
    .map(({ body }) => JSON.stringify(body.messages.at(-1)));
  expect(told).toMatch(/These files differ.*new\.txt.*total\.txt.*And now/);
  expect(told).not.toContain("does not have these changes");
  expect(seen).toMatch(/"6\\ncommitted(\\n)?"/);
  world.git("switch", "--quiet", "--create", "elsewhere");
  const { notices } = await engine.request("task.say", { task: "t1", text: "Again" });
  expect(notices).toEqual(["t1 still sees your files as they were: you have left feature."]);
  await engine.wait();
  world.git("switch", "--quiet", "feature");

  const task = await world.json("act", "t1", "Correct the total");
  expect(task).toMatchObject({
    state: "done",
    mode: "hands-off",
    verified: true,
    title: "Correct the total",
  });
  expect(world.git("show", `${task.branch}:total.txt`)).toBe("4");
  expect(world.git("rev-parse", `${task.branch}~2`)).toBe(world.git("rev-parse", "feature"));
  expect(JSON.stringify(world.requests()[6].body.messages.at(-1))).toContain("ready");
  expect(world.requests()[5].usage.cache_read_input_tokens).toBeGreaterThan(
    world.requests()[4].usage.cache_read_input_tokens,
  );
  await expect(engine.request("task.act", { task: "t1" })).rejects.toThrow("can already change code");

  await engine.run("Other", { check: null });
  const prefixOf = (name) => ["tools", "system"].map((part) => world.requests(name)[0].body[part]);
  expect(prefixOf("t2")).toEqual(prefixOf("t1"));

  expect(await world.json("ask", "--from", "main", "And on main?")).toMatchObject({ result: "It is 3." });
  expect(world.heard("t3")).toBe("3\ntotal.txt\n");
  await engine.say("Sure?", "t3");
  expect(world.heard("t3")).toBe("3\n");

  const { file } = await engine.request("task.export", { task: "t3" });
  expect((await engine.request("task.import", { file })).task).toMatchObject({
    mode: "question",
    check: null,
  });
});
