import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld } from "../support/world.ts";

const CHECK = 'for t in tests/*.sh; do sh "$t" || exit 1; done';
const files = {
  "greet.sh": "echo hello\n",
  "tests/greet.sh": '[ "$(sh greet.sh)" = hello ] || { echo "FAIL greets"; exit 1; }\n',
};
const reword = bash("sed -i s/hello/hi/ greet.sh tests/greet.sh");

test("changed tests interrupt nobody, are shown, and verify the work once they are accepted", async () => {
  const world = await createWorld({
    files,
    plays: { work: [reword, say("Done."), bash("touch more"), say("Done."), bash("touch still")] },
  });
  const engine = direct(world);
  expect(await world.json("run", "work", "--check", CHECK, "--approvals", "auto")).toMatchObject({
    state: "done",
    verified: false,
    changedTests: { files: ["tests/greet.sh"], failures: ["FAIL greets"] },
    findings: [expect.stringMatching(/existing tests \(tests\/greet.sh\).*FAIL greets/)],
  });
  expect(world.requests()).toHaveLength(2);
  const { stdout } = await world.pitwall(["status", "t1"]);
  expect(stdout).toMatch(/done, not verified[^]*tests\/greet.sh[^]*FAIL greets[^]*pitwall approve t1/);
  expect((await world.pitwall(["diff", "t1"])).stderr).toContain("FAIL greets");

  // More work does not make the earlier change the standard.
  const { commit: seen } = await engine.wait();
  expect(await engine.say("Go on")).toMatchObject({ state: "done", verified: false });
  await expect(engine.request("task.accept", { task: "t1", commit: seen })).rejects.toThrow(
    "has changed since",
  );
  expect(await world.json("approve", "t1")).toMatchObject({
    verified: true,
    changedTests: null,
    findings: [],
  });
  expect(await world.pitwall(["approve", "t1"])).toMatchObject({ code: 1 });
  expect(await engine.say("And on")).toMatchObject({ state: "done", verified: true });
});

test("landing accepts them, and a landing that fails does not", async () => {
  const world = await createWorld({ files, plays: { work: [reword] } });
  await world.json("run", "work", "--check", CHECK);
  world.commit({ "tests/again.sh": '[ "$(sh greet.sh)" = hello ]\n' });
  expect((await world.pitwall(["land", "t1"])).stderr).toContain("the check fails on the two together");
  expect(await world.json("status", "t1")).toMatchObject({ verified: false });

  world.commit({ "tests/again.sh": "true\n" });
  expect((await world.pitwall(["land", "t1"])).stderr).toContain("changes to tests/greet.sh");
  expect(await world.json("status", "t1")).toMatchObject({ landed: true, verified: true });
});

test("a change that did no harm when it was checked cannot hide a failure at landing", async () => {
  const world = await createWorld({
    files: { ...files, Makefile: `test:\n\t${CHECK.replace("$", "$$$$")}\n` },
    plays: { work: [bash("printf 'test:\\n\\ttrue\\n' > GNUmakefile; echo 'echo more >&2' >> greet.sh")] },
  });
  expect(await world.json("run", "work", "--check", "make test")).toMatchObject({ verified: true });
  world.commit({ "tests/quiet.sh": '[ -z "$(sh greet.sh 2>&1 >/dev/null)" ]\n' });
  expect(await world.pitwall(["land", "t1"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("GNUmakefile"),
  });
});

test("allowing a change to the check's script does not accept the changed tests beside it", async () => {
  const world = await createWorld({
    files: { ...files, "check.sh": `test -e old && ${CHECK}\n` },
    plays: { work: [reword, bash("sed -i 's/test -e old && //' check.sh")] },
  });
  const engine = direct(world);
  expect(await engine.run("work", { check: "sh check.sh" })).toMatchObject({ state: "waiting" });
  await engine.approve("a1");
  expect(await engine.wait()).toMatchObject({ state: "done", changedTests: { files: ["tests/greet.sh"] } });
});

test("a subtask's changed tests hold back the whole plan's verdict, and no merge", async () => {
  const subtasks = [{ id: "words", title: "Reword it", check: CHECK }];
  const world = await createWorld({
    files,
    script: ({ turn, headers }) =>
      turn > 0 ? say("Done.") : headers["x-pitwall-subtask"] ? reword : call("plan", { subtasks }),
  });
  const engine = direct(world);
  await engine.run("work", { plan: true, check: null });
  await engine.approve("a1");
  expect(await engine.wait()).toMatchObject({
    state: "done",
    verified: false,
    changedTests: { failures: ["FAIL greets"] },
  });
  expect(await world.json("approve", "t1")).toMatchObject({ verified: true });
});
