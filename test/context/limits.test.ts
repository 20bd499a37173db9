import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Workspace } from "../../src/engine/workspace/workspace.ts";
import { bash, rateLimited, say } from "../../src/standin/script.ts";
import { gate } from "../support/world.ts";
import { MINUTE, NEEDS_APPROVAL, setUp } from "./harness.ts";

const statuses = ({ model }) => model.requests.map(({ status }) => status);

describe("the rate limiter", () => {
  test("learns the limit from one agent's headers, and paces the others so that none is refused", async () => {
    const engine = await setUp({ model: { rateLimits: { requests: 1 } } });
    const began = engine.clock.now();
    await engine.run("one");
    const tasks = [await engine.start("two"), await engine.start("three")];
    await engine.clock.untilAsleep({ count: 2, withinMs: MINUTE });
    expect((await engine.request("task.show", { task: "t2" })).reason).toContain("Waiting 60 s");

    engine.clock.jump(MINUTE);
    await Promise.race(tasks.map(engine.wait));
    expect(statuses(engine)).toEqual([200, 200]);
    await engine.clock.wakeNext();
    for (const task of tasks) expect(await engine.wait(task)).toMatchObject({ state: "done", reason: null });
    expect(statuses(engine)).toEqual([200, 200, 200]);
    expect(engine.clock.now() - began).toBe(2 * MINUTE);
  });

  test("holds every agent on a key back after one is told to wait, and none on another key", async () => {
    const engine = await setUp({ turns: [rateLimited(40)] });
    await engine.start("one");
    await engine.clock.wakeNext();
    await engine.start("two");
    await engine.clock.untilAsleep({ count: 2 });
    expect(statuses(engine)).toEqual([429]);

    const other = await engine.clientWith({ ANTHROPIC_API_KEY: "sk-key-of-someone-else" });
    await other.request("task.start", { goal: "three" });
    expect(await engine.wait("t3")).toMatchObject({ state: "done" });
    expect(statuses(engine)).toEqual([429, 200]);

    engine.clock.jump(40_000);
    for (const task of ["t1", "t2"]) expect(await engine.wait(task)).toMatchObject({ state: "done" });
  });
});

describe("a budget", () => {
  /** The model's replies each take the given minutes. */
  async function withSlowReplies(minutes, options) {
    const slow = (length) => () => (engine.clock.jump(length * MINUTE), bash("true"));
    const engine = await setUp({ turns: minutes.map(slow), ...options });
    return engine;
  }
  const untilMidnight = ({ clock }) => new Date(clock.now()).setHours(24, 0, 0, 0) - clock.now();
  const today = async (engine) => (await engine.request("budget.day", { change: {} })).spent;

  test("in minutes pauses the task before its next request", async () => {
    const engine = await withSlowReplies([4, 4, 4, 4]);
    expect(await engine.run("work", { budget: { minutes: 10 } })).toMatchObject({
      state: "paused",
      reason: expect.stringContaining("12 minutes of 10 minutes"),
    });
    expect(engine.sent("turn")).toHaveLength(3);
    await engine.request("budget.task", { task: "t1", change: { minutes: 20 } });
    expect(await engine.resume()).toMatchObject({ state: "done" });
  });

  test("in minutes counts neither the wait for a person nor the time after a crash", async () => {
    const reply = gate(say("Lost."));
    const engine = await setUp({ turns: [NEEDS_APPROVAL, reply.step] });
    await engine.run("work", { budget: { minutes: 10 } });
    engine.clock.jump(60 * MINUTE);
    await engine.request("approval.answer", { approval: "a1", answer: "once" });
    await reply.reached;
    const recovered = engine.crash();
    engine.clock.jump(60 * MINUTE);
    await recovered;
    expect(await engine.resume()).toMatchObject({ state: "done" });
    expect((await today(engine)).minutes).toBe(0);
  });

  test("for the day holds across a restart, and starts afresh at local midnight", async () => {
    const engine = await withSlowReplies([0, 0], { config: { budget: { day: { turns: 2 } } } });
    const paused = { state: "paused", reason: expect.stringContaining("Today's budget") };
    expect(await engine.run("work")).toMatchObject(paused);
    await engine.restart(() => engine.clock.jump(untilMidnight(engine) - 1));
    expect(await engine.resume()).toMatchObject(paused);
    engine.clock.jump(1);
    expect(await engine.resume()).toMatchObject({ state: "done" });
    expect((await today(engine)).turns).toBe(1);
  });

  test("for the day counts only the minutes after midnight of a step that spans it", async () => {
    const engine = await withSlowReplies([40], { config: { budget: { day: { minutes: 35 } } } });
    engine.clock.jump(untilMidnight(engine) - 30 * MINUTE);
    expect(await engine.run("work")).toMatchObject({ state: "done" });
    expect((await today(engine)).minutes).toBe(10);
  });
});

test("a task whose sandbox is lost in every turn is paused", async () => {
  const opened = vi.spyOn(Workspace.prototype, "open");
  onTestFinished(() => opened.mockRestore());
  const losing = async ({ turn }) => (await opened.mock.contexts.at(-1).restart(), bash(`echo ${turn}`));
  const engine = await setUp({ turns: Array(8).fill(losing) });
  expect(await engine.run("work")).toMatchObject({
    state: "paused",
    reason: expect.stringContaining("The sandbox was lost in 5 turns in a row"),
  });
  expect(engine.sent("turn")).toHaveLength(5);
});
