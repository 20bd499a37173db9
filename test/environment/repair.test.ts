import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld, gate } from "../support/world.ts";
import { startEngine } from "./engine.ts";

const BROKEN = { setup: "echo 2 > .installed", check: "grep -qx 1 .installed" };
const SETUP = "echo 1 > .installed";
const files = { ".gitignore": ".installed\n", "src/a": "" };
const propose = (input) => call("environment", { reason: "Version 2 has moved on.", ...input });
const repair = [bash("cd src"), propose({ setup: SETUP }), bash("cat ../.installed; touch b")];

describe("a proposed environment", () => {
  test("is tried, accepted once for the project, and kept until the config says something else", async () => {
    const engine = await startEngine({ files, config: BROKEN, plays: { repair, plain: [bash("touch c")] } });
    await engine.run("repair", { approvals: "auto" });
    expect(await engine.approvals()).toMatchObject([
      {
        kind: "environment",
        subject: `Set-up: ${SETUP}`,
        detail: `On a clean checkout of the starting commit, the check passes.\nSet-up until now: ${BROKEN.setup}`,
        reason: expect.stringContaining("every task in repo"),
      },
    ]);
    expect(await engine.answer("a1")).toMatchObject({ verified: true });
    expect(engine.told().at(-1)).toMatch(/^1$/m);
    expect((await engine.request("task.diff", { task: "t1" })).files).toEqual(["src/b"]);

    await engine.restart();
    expect(await engine.run("plain")).toMatchObject({ verified: true });
    engine.configure({ ...BROKEN, setup: "echo 3 > .installed" });
    expect(await engine.request("project.show")).toMatchObject({
      setup: "echo 3 > .installed",
      accepted: {},
    });
  });

  test("changes nothing when it is denied", async () => {
    const engine = await startEngine({
      files,
      config: BROKEN,
      plays: { work: [propose({ check: "true" }), bash("touch b")] },
    });
    await engine.run("work");
    expect(await engine.answer("a1", "deny")).toMatchObject({ verified: false, check: BROKEN.check });
    expect(await engine.request("project.show")).toMatchObject({ ...BROKEN, failing: "check" });
  });

  test("that does not work, or is not allowed, never reaches the person", async () => {
    const steps = [
      { setup: "echo No such package; false" },
      { check: "no-such-runner" },
      { check: "git push" },
      {},
      BROKEN,
    ];
    const engine = await startEngine({ files, config: BROKEN, plays: { work: steps.map(propose) } });
    await engine.run("work", { check: BROKEN.check });
    expect(engine.told().slice(1, 6)).toEqual(
      [/set-up fails[^]*No such package/, /cannot start[^]*not found/, /cannot be/, /Give a/, /already/].map(
        (words) => expect.stringMatching(words),
      ),
    );
    await engine.run("work", { mode: "question" });
    expect(engine.told("t2")[1]).toContain("read-only");
    expect(await engine.events("approval.requested")).toEqual([]);
  });

  test("comes with a warning when its check looks at no test", async () => {
    const engine = await startEngine({
      files: { "tests/a_test.sh": "true\n" },
      config: { check: "sh tests/a_test.sh" },
      plays: { work: [propose({ check: "sh tests/a_test.sh || true" })] },
    });
    await engine.run("work");
    expect((await engine.approvals())[0].detail).toContain("WARNING: it passes even when a test fails.");
  });

  test("that needs the work's own script shows it, holds for that task, and holds the work to it", async () => {
    const steps = [bash(`echo '${SETUP}' > setup.sh`), propose({ setup: "sh setup.sh" }), bash("touch b")];
    const engine = await startEngine({ files, config: BROKEN, plays: { work: steps } });
    await engine.run("work");
    expect(await engine.approvals()).toMatchObject([
      {
        forProject: false,
        detail: expect.stringContaining(`+${SETUP}`),
        reason: expect.stringContaining("this task alone"),
      },
    ]);
    await engine.restart();
    expect(await engine.answer("a1")).toMatchObject({ verified: true });
    expect(await engine.say("Look again.")).toMatchObject({ verified: true });
    expect(await engine.request("project.show")).toMatchObject(BROKEN);
  });

  test("whose check is a script of the work is not left for other tasks to write", async () => {
    const steps = [bash("echo true > check.sh"), propose({ check: "sh check.sh" })];
    const engine = await startEngine({ files, config: BROKEN, plays: { work: steps } });
    await engine.run("work");
    expect(await engine.answer("a1")).toMatchObject({ verified: true });
    expect(await engine.request("project.show")).toMatchObject(BROKEN);
  });

  test.each([
    ["normal", "sh check.sh", false],
    ["strict", "sh check.sh", false],
    ["strict", "npm run check", false],
    ["strict", ".venv/bin/pytest src", true],
  ])(
    "in %s mode, with %s before any script is written, is the project's: %s",
    async (approvals, check, forProject) => {
      const steps = [propose({ check }), propose({ check })];
      const engine = await startEngine({ files, config: BROKEN, plays: { work: steps } });
      await engine.run("work", { approvals });
      expect(await engine.approvals()).toMatchObject([{ kind: "environment", forProject }]);
    },
  );

  test("that needs more of the work than an approval can show goes back to the agent", async () => {
    const steps = [bash("echo true > check.sh; seq 20000 > numbers"), propose({ check: "sh check.sh" })];
    const engine = await startEngine({ files, config: { check: "true" }, plays: { work: steps } });
    await engine.run("work");
    expect(engine.told()[2]).toContain("too many for the developer to read");
    expect(await engine.events("approval.requested")).toEqual([]);
  });

  test("does not hide the ignored source files that the agent wrote before it", async () => {
    const steps = [
      bash("mkdir src/lib; touch src/lib/new.py"),
      propose({ setup: `${SETUP}; mkdir -p src/lib; touch src/lib/built.py` }),
    ];
    const engine = await startEngine({
      files: { ...files, "src/.gitignore": "lib/\n" },
      config: BROKEN,
      plays: { work: steps },
    });
    await engine.run("work");
    // Nor does it lapse over a config that was edited while it waited.
    engine.configure({ ...BROKEN, setup: "true" });
    const { findings } = await engine.answer("a1");
    expect(findings.join()).toContain("src/lib/new.py");
    expect(findings.join()).not.toContain("built.py");
    expect((await engine.request("project.show")).setup).toContain(SETUP);
  });

  test("is not tried before the person has read it, in strict mode", async () => {
    const engine = await startEngine({ files, config: BROKEN, plays: { work: [propose({ setup: SETUP })] } });
    await engine.run("work", { approvals: "strict" });
    expect((await engine.approvals())[0].detail).toContain("has not been tried");
    expect(await engine.events("check.started")).toEqual([]);
  });

  test("reaches the project's other tasks, whose questions about the old one go", async () => {
    const busy = gate(bash("touch d"));
    const plays = { repair, plain: [bash("touch c")], busy: [busy.step] };
    const engine = await startEngine({ files, config: BROKEN, plays });
    for (const goal of ["repair", "repair", "plain"]) await engine.run(goal);
    await engine.start("busy");
    await busy.reached;
    expect(await engine.approvals()).toHaveLength(3);
    await engine.answer("a1");
    busy.open();
    for (const task of ["t2", "t3", "t4"]) expect(await engine.wait(task)).toMatchObject({ verified: true });
    expect(engine.told("t4")[1]).toContain(`Set-up: ${SETUP}`);
  });

  test("is committed alone, with the config's comments, and never with the person's other changes to it", async () => {
    const config = `{\n  // Ours.\n  "setup": "${BROKEN.setup}",\n  "check": "${BROKEN.check}"\n}\n`;
    const engine = await startEngine({
      files: { ...files, "agent.config.json": config },
      plays: { repair, again: [propose({ check: "test -f .installed" })] },
    });
    const git = (...args) => execFileSync("git", args, { cwd: engine.repo, encoding: "utf8" }).trim();
    const file = path.join(engine.repo, "agent.config.json");
    await expect(engine.request("environment.commit")).rejects.toThrow("accepted no set-up");
    await engine.run("repair");
    await engine.answer("a1");
    writeFileSync(path.join(engine.repo, "staged"), "");
    git("add", "staged");
    expect(await engine.request("environment.commit")).toEqual({
      summary: "Committed agent.config.json on main.",
    });
    expect(git("show", "HEAD:agent.config.json")).toBe(config.replace(BROKEN.setup, SETUP).trim());
    expect(git("status", "--short")).toBe("A  staged");

    await engine.run("again");
    await engine.answer("a2", "once", "t2");
    writeFileSync(file, readFileSync(file, "utf8").replace("Ours", "Mine"));
    expect((await engine.request("environment.commit")).summary).toContain("left it for you to commit");
    expect(readFileSync(file, "utf8")).toMatch(/Mine[^]*test -f \.installed/);
    expect(git("rev-list", "--count", "HEAD")).toBe("2");
  });
});

test("where nothing is detected, init offers an initializer, whose result it keeps and commits", async () => {
  const steps = [bash("touch scratch"), propose({ setup: SETUP, check: BROKEN.check }), say("Found.")];
  const world = await createWorld({ files, plays: { "Work out": steps } });
  expect((await world.pitwall(["init"])).stderr).toMatch(/No check was found.*pitwall init --initializer/);
  world.commit({});
  expect(await world.json("init", "--initializer")).toMatchObject({ state: "waiting", kind: "environment" });
  expect((await world.pitwall(["approve", "a1"])).stderr).toContain("pitwall init --commit");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", commit: null });
  expect((await world.pitwall(["land", "t1"])).stderr).toContain("only works out the set-up");
  expect((await world.pitwall(["init", "--commit"])).stdout).toContain("Committed");
  expect(world.git("show", "HEAD:agent.config.json")).toContain(SETUP);
  expect(world.git("branch")).toBe("* main");
});
