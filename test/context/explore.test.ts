import { once } from "node:events";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { activityOf } from "../../src/protocol/present/status.ts";
import { replay } from "../../src/protocol/reducer/reduce.ts";
import { EMPTY_STATE } from "../../src/protocol/state.ts";
import {
  attempts,
  call,
  explore,
  httpError,
  rateLimited,
  say,
  spendCapped,
} from "../../src/standin/script.ts";
import { ManualClock } from "../support/manual-clock.ts";
import { gate } from "../support/world.ts";
import { MINUTE, NEEDS_APPROVAL, setUp, textsOf, tokensOf } from "./harness.ts";

const READ = call("read", { path: "README.md" });
const together = (...replies) => ({ calls: replies.flatMap(({ calls }) => calls) });

/** The results that the agent was last sent. */
const resultsOf = (engine) =>
  engine
    .sent("turn")
    .at(-1)
    .body.messages.at(-1)
    .content.flatMap((block) => (block.type === "tool_result" ? block.content : []));

/** Reads until it is told to answer. */
const tireless = (reply) =>
  Array(30).fill(({ heard }) => (heard.includes("answer now") ? say("So far, nothing.") : reply));

describe("a helper's limits", () => {
  test("out of turns or room, it is asked for what it has", async () => {
    const engine = await setUp({
      config: { context: { maxTokens: 30_000 } },
      files: { "README.md": "# sample\n", long: "a line of the long file\n".repeat(3000) },
      turns: [explore("Question 1", "Question 2", "Question 3")],
      helpers: {
        "Question 1": tireless(call("recall", { query: "nothing of the kind" })),
        "Question 2": tireless(call("read", { path: "long" })),
        "Question 3": Array(30).fill(call("recall", { query: "nothing of the kind" }, "Still looking.")),
      },
    });
    expect(await engine.run("work")).toMatchObject({ state: "done" });
    const partial = expect.stringMatching(/^So far, nothing\.\n.*may be incomplete/);
    expect(resultsOf(engine)).toEqual([partial, partial, expect.stringMatching(/no answer.*Still looking/)]);
    const counts = [1, 2, 3].map(
      (n) => engine.sent("explore").filter((sent) => textsOf(sent).join().includes(`Question ${n}`)).length,
    );
    expect([counts[0], counts[1] < 10, counts[2]]).toEqual([20, true, 20]);
    expect(Math.max(...engine.sent("explore").map(tokensOf))).toBeLessThan(30_000);
    // What the helpers read is by far the most that the task has stored.
    expect((await engine.request("warehouse.prune", { days: 0 })).bytes).toBeGreaterThan(30_000);
  });

  test("helpers stop at the budget's last turn, and go on when it is raised", async () => {
    const steps = [READ, say("An answer.")];
    const engine = await setUp({
      turns: [explore("Question 1", "Question 2", "Question 3")],
      helpers: { Question: steps },
    });
    expect(await engine.run("work", { budget: { turns: 3 } })).toMatchObject({
      state: "paused",
      reason: expect.stringContaining("3 turns of 3 turns"),
    });
    await engine.events("helper.paused", { count: 3 });
    expect(engine.model.requests).toHaveLength(3);
    await engine.request("budget.task", { task: "t1", change: { turns: null } });
    expect(await engine.resume()).toMatchObject({ state: "done" });
    expect(resultsOf(engine)).toEqual(Array(3).fill("An answer."));
    expect(engine.sent("explore")).toHaveLength(6);
  });

  test("failures are tried again, pause the task or end the helper, by their cause", async () => {
    const cut = { calls: [{ ...READ.calls[0], cutAt: 5 }], stop: "max_tokens" };
    const tooLong = httpError(400, "prompt is too long: 9000 tokens > 8000 maximum");
    const engine = await setUp({
      clock: new ManualClock(MINUTE),
      turns: [explore("Question 1", "Question 2", "Question 3", "Question 4")],
      helpers: {
        "Question 1": [attempts(rateLimited(1), httpError(529), cut, spendCapped(), say("At last."))],
        "Question 2": [httpError(500)],
        "Question 3": [{ refusal: { explanation: "Not this." } }],
        "Question 4": [attempts(READ, say("From less.")), tooLong],
      },
    });
    expect(await engine.run("work")).toMatchObject({
      state: "paused",
      reason: expect.stringContaining("cannot spend more"),
    });
    expect(await engine.resume()).toMatchObject({ state: "done" });
    expect(resultsOf(engine)).toEqual([
      "At last.",
      expect.stringMatching(/no answer.*500/),
      expect.stringMatching(/no answer.*declined/),
      expect.stringMatching(/^From less\.\n.*may be incomplete/),
    ]);
    const count = async (type) => (await engine.events(type)).length;
    expect((await count("helper.replied")) + (await count("helper.failed"))).toBe(
      await count("helper.requested"),
    );
  });
});

describe("while calls run at once", () => {
  test("the status says what they do, the agent's cache stays warm, and pause, attach, a restart and an approval work", async () => {
    const [first, second, third] = [gate(READ), gate(READ), gate(say("Never sent."))];
    const engine = await setUp({
      turns: [together(explore("Question 1"), NEEDS_APPROVAL, READ)],
      helpers: { "Question 1": [READ, first.step, second.step, attempts(third.step, say("An answer."))] },
    });
    await engine.start("work");
    await first.reached;
    const state = replay(
      EMPTY_STATE,
      (await engine.request("task.log", { task: "t1", after: 0, limit: 100 })).entries,
    );
    expect(activityOf(state, Object.values(state.tasks)[0])).toBe("explore: Question 1 (read README.md)");
    for (const count of [1, 2]) {
      await engine.clock.wakeNext();
      await engine.events("cache.warmed", { count });
    }

    await engine.request("task.say", { task: "t1", text: "Mind the docs." });
    await engine.request("task.pause", { task: "t1" });
    first.open();
    await engine.events("helper.paused", { count: 1 });
    expect(engine.sent("explore")).toHaveLength(2);
    await engine.request("task.resume", { task: "t1" });
    await second.reached;
    await engine.request("shell.attach", { task: "t1", cols: 80, rows: 24 });
    second.open();
    await engine.events("helper.paused", { count: 2 });
    expect(engine.sent("explore")).toHaveLength(3);
    await engine.request("shell.detach");
    await third.reached;
    await engine.restart();
    expect(await engine.resume()).toMatchObject({ state: "waiting" });
    expect(await engine.approve()).toMatchObject({ state: "done" });
    expect(resultsOf(engine)).toEqual([
      "An answer.",
      expect.stringContaining("HEAD is now"),
      expect.stringContaining("# sample"),
    ]);
    expect(engine.prompt()).toContain("Mind the docs.");
    expect(await engine.misses()).toMatchObject([
      { cause: "expired", detail: expect.stringContaining("helper") },
    ]);
  });

  test.each([
    [
      "an interrupt",
      (engine) => engine.request("task.interrupt", { task: "t1" }),
      /helper was interrupted/,
      /not run/,
    ],
    [
      "a cancel",
      (engine) => engine.request("task.cancel", { task: "t1" }),
      /helper was interrupted/,
      /not run/,
    ],
    ["a crash", (engine) => engine.crash(), /^An answer/, /made/],
  ])("%s gives each call one true result", async (_case, stop, ofHelper, ofWrite) => {
    const silent = createServer();
    await once(silent.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void silent.close().closeAllConnections());
    const host = `127.0.0.1:${silent.address().port}`;
    const url = `http://${host}/`;
    const held = gate(say("Never sent."));
    const engine = await setUp({
      config: { sandbox: { network: { allow: [host] } } },
      turns: [
        together(
          call("web_fetch", { url }),
          explore("Question 1"),
          READ,
          call("write", { path: "made", content: "" }),
        ),
      ],
      helpers: { "Question 1": [attempts(held.step, say("An answer."))] },
    });
    const fetching = once(silent, "request");
    await engine.start("work");
    await Promise.all([fetching, held.reached, engine.events("tool.finished", { count: 1 })]);
    await stop(engine);
    await engine.events("helper.paused", { count: 1 });
    expect(await engine.say("Go on.")).toMatchObject({ state: "done" });
    expect(resultsOf(engine)).toEqual(
      [/interrupted, and has changed nothing/, ofHelper, /# sample/, ofWrite].map((text) =>
        expect.stringMatching(text),
      ),
    );
    expect(await engine.events("tool.finished")).toHaveLength(4);
  });
});
