import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { createWorld, writeFiles } from "../support/world.ts";

const CHECK = "echo run $RANDOM$RANDOM$RANDOM";
const REUSED = "The check passed earlier on the same files, and was not run again.";
const plays = {
  Same: [bash("echo a > a"), say("Done."), say("Done again.")],
  Other: [bash("echo b > b"), say("Done.")],
};

async function checking(options = {}) {
  const world = await createWorld({ plays, ...options });
  const engine = direct(world);
  /** Whether a task's check was run. */
  const runs = async (goal, check = CHECK, client = engine) => {
    const { verified, passReusedFrom } = await client.run(goal, { check });
    expect(verified).toBe(true);
    return passReusedFrom === undefined;
  };
  return { world, engine, runs };
}

test("a pass is reused for the same files, after a restart and at a landing too, and the person is told", async () => {
  const { world, engine, runs } = await checking();
  const outputOf = async (task) => (await engine.request("task.checks", { task }))[0].output;
  expect(await runs("Same")).toBe(true);
  await world.killEngine();
  expect([await runs("Same"), await runs("Other")]).toEqual([false, true]);
  expect(await outputOf("t2")).toBe(await outputOf("t1"));
  for (const command of ["status", "log"])
    expect((await world.pitwall([command, "t2"])).stdout).toContain(REUSED);

  await engine.request("task.resume", { task: "t2", check: CHECK });
  expect(await engine.wait("t2")).not.toHaveProperty("passReusedFrom");
  expect(await outputOf("t2")).not.toBe(await outputOf("t1"));

  const land = async (task) => (await engine.request("task.land", { task })).notices;
  await land("t1");
  expect(await land("t3")).toEqual([expect.stringContaining("the check ran again")]);
  await engine.request("land.undo", {});
  expect(await land("t3")).toEqual([expect.stringContaining("so it was not run again")]);
});

test("not with another check, set-up, included file or variable, and never with host ports or for a check that reads git", async () => {
  const { world, runs } = await checking({ files: { ".gitignore": ".env\n", ".worktreeinclude": ".env\n" } });
  const configure = (config) => writeFiles(world.home, { "agent.config.json": JSON.stringify(config) });
  const withMode = (MODE) => direct({ ...world, env: { ...world.env, MODE } });
  await runs("Same");
  expect(await runs("Same", `${CHECK}; true`)).toBe(true);
  writeFiles(world.repo, { ".env": "A=1\n" });
  expect(await runs("Same")).toBe(true);
  configure({ setup: "true" });
  expect(await runs("Same")).toBe(true);
  configure({ sandbox: { env: ["MODE"] } });
  const modes = [];
  for (const mode of ["first-mode", "second-mode", "first-mode"])
    modes.push(await runs("Same", CHECK, withMode(mode)));
  expect(modes).toEqual([true, true, false]);

  expect([await runs("Same", "git log -1"), await runs("Same", "git log -1")]).toEqual([true, true]);
  expect([await runs("Same", "rm .git/HEAD"), await runs("Same", "rm .git/HEAD")]).toEqual([true, true]);
  configure({ sandbox: { network: { hostPorts: [45_871] } } });
  expect([await runs("Same"), await runs("Same")]).toEqual([true, true]);
});
