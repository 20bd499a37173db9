import { renameSync, rmSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { RateLimiter } from "../../src/engine/services/model/rate-limiter.ts";
import { narrate } from "../../src/protocol/present/narration.ts";
import { bash, playbook, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { startLocalEngine } from "../support/local-engine.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { createWorld, gate } from "../support/world.ts";

const HOUR = 3_600_000;

test("a repository that is moved or deleted pauses its task, and takes it along to where it turns up", async () => {
  const second = gate(bash("echo two >> log"));
  const world = await createWorld({ plays: { work: [bash("echo one >> log"), second.step, say("Done.")] } });
  const [moved, clone, stranger] = ["moved", "clone", "stranger"].map((name) =>
    path.join(world.folder, name),
  );
  const from = (repo) => direct({ ...world, repo });
  world.git("clone", "--quiet", ".", clone);
  world.git("init", "--quiet", stranger);
  await from(world.repo).start("work");
  await second.reached;

  renameSync(world.repo, moved);
  second.open();
  const gone = /my repo is gone\. The work is kept/;
  expect(await from(stranger).wait()).toMatchObject({ state: "paused", reason: expect.stringMatching(gone) });
  expect(await from(stranger).request("task.list")).toEqual([]);
  await expect(from(stranger).resume()).rejects.toThrow(gone);
  expect(await from(moved).request("task.list")).toMatchObject([{ id: "t1" }]);
  expect(await from(moved).resume()).toMatchObject({ state: "done" });
  expect(await from(clone).request("task.list")).toEqual([]);

  rmSync(moved, { recursive: true });
  expect(await from(stranger).files()).toEqual(["log"]);
  await expect(from(stranger).request("task.land", { task: "t1" })).rejects.toThrow(/moved is gone/);
  await from(clone).request("task.land", { task: "t1" });
  renameSync(clone, world.repo);
  expect(world.read("log")).toBe("one\ntwo\n");
});

test("a clock that jumps is noted in the log, and uses up no budget", async () => {
  const clock = new ManualClock();
  const after = (ms, reply) => () => ((clock.offsetMs += ms), clock.jump(60_000), reply);
  const steps = [after(72 * HOUR, bash("true")), after(-73 * HOUR, bash("true")), say("Done.")];
  const engine = await startLocalEngine({ clock, script: playbook({ work: steps }) });
  onTestFinished(() => engine.close());
  expect(await engine.run("work", { budget: { minutes: 5 } })).toMatchObject({ state: "done" });
  expect((await engine.request("budget.task", { task: "t1", change: {} })).spent.minutes).toBe(2);
  expect((await engine.events("clock.jumped")).map((event) => narrate(event).text)).toEqual([
    expect.stringContaining("4320 min ahead"),
    expect.stringContaining("4380 min back"),
  ]);
  // What was spent while the clock was days ahead is not held against every day until then.
  expect((await engine.request("budget.day", { change: {} })).spent.turns).toBe(2);
});

test("a clock that is set back does not prolong a rate limit", async () => {
  const clock = new ManualClock(Infinity);
  const limiter = new RateLimiter(clock);
  limiter.observe(new Headers({ "retry-after": "2" }));
  clock.offsetMs = -HOUR;
  const waits = [];
  await limiter.admit(1, new AbortController().signal, (ms) => waits.push(ms));
  expect(waits).toEqual([2000]);
});
