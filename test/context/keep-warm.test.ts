import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { describe, expect, test } from "vitest";
import { priceOf } from "../../src/engine/services/model/catalog.ts";
import { bash } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { MINUTE, NEEDS_APPROVAL, purposeOf, setUp } from "./harness.ts";

/** Lets time run until the cache has been read `count` times, or nothing means to read it again. */
async function letWarm(engine, count) {
  for (let done = 0; done < count && engine.clock.waits.length > 0;) {
    await engine.clock.wakeNext();
    await engine.events("cache.warmed", { count: ++done });
  }
}

describe("the cache outlives its five minutes", () => {
  test.each([
    ["during an approval", NEEDS_APPROVAL, "approval.requested", (engine) => engine.approve()],
    [
      "during a long command",
      bash("sleep 500"),
      "tool.started",
      (engine) => engine.request("task.interrupt", { task: "t1" }).then(() => engine.resume()),
    ],
  ])("%s", async (_case, reply, waitBegins, endWait) => {
    const engine = await setUp({ turns: [reply] });
    const began = engine.clock.now();
    await engine.start("work");
    await engine.events(waitBegins, { count: 1 });
    await letWarm(engine, 4);
    expect(engine.clock.now() - began).toBeGreaterThan(15 * MINUTE);
    expect(await endWait(engine)).toMatchObject({ state: "done" });

    const [first, ...later] = engine.model.requests;
    expect(later.map(purposeOf)).toEqual(["warm", "warm", "warm", "warm", "turn"]);
    for (const { usage } of later)
      expect(usage.cache_read_input_tokens).toBe(first.usage.cache_creation_input_tokens);
    const { misses, usage } = await engine.request("cost", { task: "t1" });
    expect(misses).toEqual([]);
    expect(usage.cacheRead).toBe(5 * first.usage.cache_creation_input_tokens);
  });
});

describe("warming stops", () => {
  test("just before it would have cost more than a rewrite", async () => {
    const engine = await setUp({ turns: [NEEDS_APPROVAL] });
    await engine.run("work");
    await letWarm(engine, 100);

    const { cacheRead, cacheWrite } = priceOf("anthropic", "claude-opus-5-6", {});
    const reads = engine.sent("warm").length;
    // The turn after the wait pays for a read too.
    expect((reads + 1) * cacheRead).toBeLessThanOrEqual(cacheWrite);
    expect((reads + 2) * cacheRead).toBeGreaterThanOrEqual(cacheWrite);
  });

  test.each([
    ["when the task is paused", "task.pause", {}],
    ["when its budget is used up", "budget.task", { change: { usd: 0.001 } }],
  ])("%s", async (_case, command, params) => {
    const engine = await setUp({ turns: [NEEDS_APPROVAL] });
    await engine.run("work");
    await letWarm(engine, 1);
    await engine.request(command, { task: "t1", ...params });
    engine.clock.jump(4.9 * MINUTE);
    await engine.request("budget.task", { task: "t1", change: { usd: null } });
    engine.clock.jump(MINUTE);
    await engine.resume();
    await engine.approve();

    expect(engine.sent("warm")).toHaveLength(1);
    expect(await engine.misses()).toMatchObject([{ cause: "expired" }]);
  });

  test("when the cache has expired under a closed lid", async () => {
    const engine = await setUp({ turns: [NEEDS_APPROVAL] });
    await engine.run("work");
    engine.clock.jump(60 * MINUTE);
    await engine.approve();
    expect(engine.model.requests.map(purposeOf)).toEqual(["turn", "turn"]);
  });

  test("for good on a server that refuses it, and the task goes on", async () => {
    const gateway = gatewayWithoutWarming();
    const engine = await setUp({ turns: [NEEDS_APPROVAL, NEEDS_APPROVAL], startModel: gateway.start });
    await engine.run("work");
    await Promise.all([once(gateway.server, "request"), engine.clock.wakeNext()]);
    expect(await engine.approve()).toMatchObject({ state: "waiting" });
    engine.clock.jump(4.9 * MINUTE);
    expect(await engine.approve()).toMatchObject({ state: "done" });
    expect(gateway.purposes).toEqual(["turn", "warm", "turn", "turn"]);
  });
});

/** The stand-in behind a server that knows no pre-warming. */
function gatewayWithoutWarming() {
  const server = createServer();
  const purposes = [];
  async function start(options) {
    const standIn = await startStandIn(options);
    server.on("request", (incoming, response) => {
      const { url, method, headers } = incoming;
      purposes.push(purposeOf(incoming));
      if (purposeOf(incoming) === "warm") return response.writeHead(400).end("max_tokens must be at least 1");
      const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      incoming.pipe(forward(standIn.url + url, { method, headers }, relay));
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    const close = () => (server.close().closeAllConnections(), standIn.close());
    return { ...standIn, url: `http://127.0.0.1:${server.address().port}`, close };
  }
  return { server, purposes, start };
}
