import { describe, expect, test } from "vitest";
import { attempts, httpError, say } from "../../src/standin/script.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { gate } from "../support/world.ts";
import { MINUTE, printing, setUp, tokensOf } from "./harness.ts";

describe("cost names the cause of a miss", () => {
  test("none, after a restart and a crash", async () => {
    const engine = await setUp({});
    await engine.run("work");
    await engine.restart();
    await engine.say("More");
    await engine.crash();
    await engine.say("And more");
    const [first, second, third] = engine.sent("turn");
    expect(second.usage.cache_read_input_tokens).toBe(tokensOf(first));
    expect(third.usage.cache_read_input_tokens).toBe(tokensOf(second));
    expect(await engine.misses()).toEqual([]);
  });

  test.each([
    ["expired", /6 minutes/, (engine) => engine.clock.jump(6 * MINUTE)],
    ["compacted", /you asked/, (engine) => engine.compact()],
    ["model changed", /model/, (engine) => engine.configure({ model: { name: "claude-sonnet-5-6" } })],
    ["model changed", /effort/, (engine) => engine.configure({ model: { effort: "high" } })],
    ["prefix changed", /message 1/, (engine) => engine.corrupt("the tyres", "the brakes")],
  ])("%s: %s", async (cause, detail, happen) => {
    // With no thinking to sign it, a changed history is accepted.
    const engine = await setUp({ turns: [{ blocks: [{ type: "text", text: "Changed." }] }] });
    await engine.run("Change the tyres");
    await happen(engine);
    expect(await engine.say("More")).toMatchObject({ state: "done" });

    const misses = await engine.misses();
    expect(misses).toMatchObject([{ cause, detail: expect.stringMatching(detail) }]);
    expect(misses[0].tokens).toBeGreaterThan(0);
    expect(misses[0].tokens).toBeLessThanOrEqual(engine.sent("turn")[1].usage.cache_creation_input_tokens);
  });

  test("unexplained, when the service drops an entry early", async () => {
    const serviceClock = new ManualClock();
    const engine = await setUp({ model: { now: serviceClock.now } });
    await engine.run("work");
    serviceClock.jump(6 * MINUTE);
    await engine.say("More");
    const tokens = tokensOf(engine.sent("turn")[0]);
    expect(await engine.misses()).toMatchObject([{ cause: "unexplained", tokens }]);
  });
});

describe("a resume", () => {
  const long = { calls: ["a", "b", "c", "d", "e", "f"].map((mark) => printing(5000, mark)) };

  test.each([
    ["of a short, cold transcript sends it again", { calls: [printing(500)] }, 60, ["start"]],
    ["of a long, warm transcript sends it again", long, 4, ["start"]],
    ["of a long, cold transcript starts from the snapshot", long, 60, ["start", "cache-cold"]],
  ])("%s", async (_case, reply, minutes, windows) => {
    const engine = await setUp({ turns: [reply] });
    await engine.run("work");
    await engine.restart(() => engine.clock.jump(minutes * MINUTE));
    await engine.say("More");

    expect(await engine.windows()).toEqual(windows);
    const [before, after] = engine.sent("turn").slice(-2).map(tokensOf);
    expect(after < before / 2).toBe(windows.length > 1);
    expect(engine.sent("summary")).toEqual([]);
    expect(engine.prompt()).toContain("the shell is new");
  });
});

describe("agents that start together", () => {
  const GUIDE_TOKENS = 2000;
  const files = { "AGENTS.md": "Be neat.".repeat(GUIDE_TOKENS / 2) };

  /** The first request is held until all three agents are ready to send theirs. */
  async function startThree(firstReply) {
    const first = gate(firstReply);
    const engine = await setUp({ files, script: attempts(first.step, say("Finished.")) });
    const tasks = await Promise.all(["one", "two", "three"].map((goal) => engine.start(goal)));
    await first.reached;
    await engine.clock.untilAsleep({ count: 2 });
    expect(engine.model.requests).toHaveLength(1);
    const writers = async () => {
      for (const task of tasks) expect(await engine.wait(task)).toMatchObject({ state: "done" });
      return engine.model.requests.filter(({ usage }) => usage?.cache_creation_input_tokens > GUIDE_TOKENS);
    };
    return { engine, first, writers };
  }

  test("write the shared prefix once", async () => {
    const { first, writers } = await startThree(say("Finished."));
    first.open();
    expect(await writers()).toHaveLength(1);
  });

  test("write it once when the first writer fails", async () => {
    const { engine, first, writers } = await startThree(httpError(529));
    first.open();
    await engine.clock.wakeNext({ withinMs: 1000 });
    expect(await writers()).toHaveLength(1);
    expect(engine.model.requests).toHaveLength(4);
  });

  test("do not wait long for a writer that hangs", async () => {
    const { engine, first } = await startThree(say("Finished."));
    const hanging = engine.model.requests[0].headers["x-pitwall-task"];
    engine.clock.jump(10_000);
    for (const task of ["t1", "t2", "t3"].filter((other) => other !== hanging))
      expect(await engine.wait(task)).toMatchObject({ state: "done" });
    first.open();
  });
});
