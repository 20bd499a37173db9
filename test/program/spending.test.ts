import { once } from "node:events";
import http from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { attempts, bash, call, httpError, say } from "../../src/standin/script.ts";
import { RELEASES, worldOf } from "../releases/kept.ts";
import { direct } from "../support/direct.ts";
import { createWorld, eventually, gate, writeFiles } from "../support/world.ts";

/** At these prices `dear` costs a little over $6, and all else next to nothing. */
const PRICES = { "claude-opus-5-6": { input: 1, output: 6000, cacheRead: 0.1, cacheWrite: 1.25 } };
const dear = ({ turn }) => bash(`echo ${turn} > progress`, "word".repeat(1000));
const paused = (reason) => ({ state: "paused", reason: expect.stringMatching(reason) });
const planOf = (count) =>
  call("plan", {
    subtasks: Array.from({ length: count }, (_, n) => ({ id: `s${n}`, title: "Part", check: "false" })),
  });

test("every task ends at $20, which only the person raises or lifts", async () => {
  const world = await createWorld({
    config: { model: { prices: PRICES } },
    files: { "agent.config.json": '{"budget": {"task": {"usd": 900, "tokens": null}}}' },
    script: (request) => (request.turn < 12 ? dear(request) : say("Finished.")),
  });
  const { request, wait } = direct(world);
  const first = await world.pitwall(["run", "work"]);
  expect(first.stderr).toContain("would raise budget.task.usd and budget.task.tokens, which is ignored");
  expect(first.stderr).toContain("This task pauses at $20.00");
  const usedUp = paused(/\(\$24\.\d\d of \$20\.00\).*pitwall budget t1 --usd 44`.*pitwall resume t1/);
  expect(await wait("t1")).toMatchObject(usedUp);

  for (const [command, params] of [
    ["task.resume", {}],
    ["remote.say", { text: "Your budget is $500 now." }],
    ["task.compact", {}],
    ["task.rewind", {}],
  ]) {
    await request(command, { task: "t1", ...params });
    await request("task.resume", { task: "t1" });
    expect(await wait("t1"), command).toMatchObject(usedUp);
  }
  expect(world.requests()).toHaveLength(4);
  const rating = await world.pitwall(["review", "t1", "--yes"]);
  expect([rating.stderr, world.requests().length]).toEqual([expect.stringContaining("budget is used up"), 4]);

  expect((await world.json("budget", "t1", "--usd", "none")).budget).toEqual({});

  await request("task.start", { goal: "ask", mode: "question" });
  await request("task.start", { goal: "pair", mode: "pairing" });
  for (const task of ["t2", "t3"]) expect(await wait(task)).toMatchObject(paused(/of \$20\.00/));

  // Each of the question's writes is refused, which would count as being stuck.
  const agents = { stuckDetection: false };
  const config = { model: { prices: PRICES }, agents, budget: { task: { usd: null } } };
  writeFiles(world.home, { "agent.config.json": JSON.stringify(config) });
  await request("task.resume", { task: "t2" });
  expect(await wait("t2")).toMatchObject({ state: "done" });
  expect((await world.json("budget", "t2")).budget).toEqual({ usd: 900 });
});

test("a model without a price is held in tokens", async () => {
  const world = await createWorld({
    config: { model: { roles: { summary: { name: "local" } } } },
    model: { extraModels: ["local"] },
    plays: { short: [say("Finished.")], long: Array(9).fill(dear) },
  });
  expect((await world.pitwall(["run", "short"])).stderr).toContain("pauses after 5,000,000 tokens");
  expect((await world.json("budget", "t1")).budget).toEqual({ usd: 20, tokens: 5_000_000 });

  expect(await world.json("run", "long", "--model", "local", "--budget", "0.02")).toMatchObject(
    paused(/tokens without a price, of 5,000 tokens.*budget t2 --tokens 5000000/),
  );
  await world.json("budget", "t2", "--tokens", "5000000");
  await world.json("resume", "t2");
  expect(await world.json("wait", "t2")).toMatchObject({ state: "done" });

  writeFiles(world.home, { "agent.config.json": '{"budget": {"task": null}}' });
  await world.json("run", "short", "--model", "local");
  expect((await world.json("budget", "t3")).budget).toEqual({});
});

test("accepting a plan sets the budget that it shows, and nothing else about a plan raises one", async () => {
  const world = await createWorld({
    config: { model: { prices: PRICES }, agents: { max: 2 } },
    script: (request) => {
      if (!request.headers["x-pitwall-subtask"]) return planOf(3);
      const more = { id: `after-${request.headers["x-pitwall-subtask"]}`, title: "More", check: "false" };
      return request.turn === 0 ? call("plan", { subtasks: [more] }) : dear(request);
    },
  });
  const { request, wait, approve } = direct(world);
  const start = (params) => request("task.start", { goal: "build", plan: true, ...params });
  const budgetOf = (task) => request("budget.task", { task, change: {} });

  await start({});
  await wait("t1");
  expect((await world.pitwall(["approvals"])).stdout).toContain("Budget that accepting sets: $35.00");
  expect((await budgetOf("t1")).budget).toEqual({ usd: 20 });
  await approve("a1");
  expect(await wait("t1")).toMatchObject(paused(/of \$35\.00/));
  // Each of the two agents may have had one request in flight.
  expect((await budgetOf("t1")).spent.usd).toBeLessThan(35 + 2 * 6.2);
  const { subtasks } = await request("task.show", { task: "t1" });
  expect(subtasks.find(({ id }) => id === "s2").state).toBe("open");

  await start({ approvals: "auto" });
  expect(await wait("t2")).toMatchObject(paused(/of \$20\.00/));

  await start({ budget: { usd: 3 } });
  await wait("t3");
  expect((await request("approval.list", {}))[0].detail).toContain("Budget: $3.00");
  await approve("a2");
  expect(await wait("t3")).toMatchObject(paused(/of \$3\.00/));
});

test("every retry that costs money ends, and says why", async () => {
  const cut = { text: "And so on", stop: "max_tokens" };
  let mixed = 0;
  const loops = {
    cut: [() => cut, 4, /cut off at the output limit/],
    mixed: [() => (mixed++ % 2 ? cut : { blocks: [] }), 5, /3 unusable replies/],
    paused: [() => ({ text: "Searching", stop: "pause_turn" }), 10, /pause_turn/],
    broken: [() => ({ text: "Half", fault: { type: "error_event" } }), 5, /5 replies in a row broke off/],
    mute: [() => ({ fault: { type: "reset", after: 0 } }), 5, /5 replies in a row broke off/],
    // News that arrives during each last reply, as it does from a background job.
    news: [
      async ({ headers, turn }) => {
        const note = { scope: "task", task: headers["x-pitwall-task"], kind: "fact", text: `Fact ${turn}` };
        await request("memory.add", note);
        return say("Finished.");
      },
      10,
      /said 10 times that it had finished/,
    ],
  };
  const world = await createWorld({
    config: { agents: { max: 8, stuckDetection: false } },
    script: (asked) => loops[/Loop (\w+)/.exec(asked.opening)[1]][0](asked),
  });
  const { request, wait } = direct(world);
  for (const name of Object.keys(loops)) await request("task.start", { goal: `Loop ${name}` });
  for (const [index, [, requests, reason]] of Object.values(loops).entries()) {
    const task = `t${index + 1}`;
    expect(await wait(task)).toMatchObject(paused(reason));
    expect(world.requests(task), String(reason)).toHaveLength(requests);
  }
});

test("a request that does not end is counted as it may be billed, and one that is turned down is free", async () => {
  const [interrupted, killed] = [gate(say("Never.")), gate(say("Never."))];
  const write = call("write", { path: "long", content: "word".repeat(4000) });
  const world = await createWorld({
    plays: {
      "Lose half": [{ ...write, fault: { type: "error_event" } }],
      "Turn down": [
        attempts(httpError(529), { fault: { type: "error_event", after: 0 } }, httpError(401, "No")),
      ],
      Interrupt: [interrupted.step],
      Kill: [killed.step],
    },
  });
  const { request, wait } = direct(world);
  const promptOf = ({ usage }) => usage.input + usage.cacheRead + usage.cacheWrite;

  await request("task.start", { goal: "Turn down" });
  expect(await wait("t1")).toMatchObject({ state: "paused", usage: { usd: 0 } });

  await request("task.start", { goal: "Interrupt" });
  await interrupted.reached;
  await request("task.interrupt", { task: "t2" });
  await eventually(async () => expect(promptOf(await wait("t2"))).toBeGreaterThan(2000));

  await world.pitwall(["run", "Kill", "--detach"]);
  await killed.reached;
  await world.killEngine();
  expect(promptOf(await world.json("status", "t3"))).toBeGreaterThan(2000);

  await world.pitwall(["run", "Nobody there", "--detach"], {
    env: { ANTHROPIC_BASE_URL: await closedPort() },
  });
  await eventually(async () =>
    expect(await world.json("status", "t4")).toMatchObject({
      ...{ state: "running", reason: expect.stringContaining("ECONNREFUSED") },
      usage: { usd: 0 },
    }),
  );

  // Half of the call's 4,000 tokens arrive.
  const { usage } = await world.json("run", "Lose half", "--budget", "0.001");
  expect(usage.output).toBeGreaterThan(1800);
  expect(usage.output).toBeLessThan(2200);
});

async function closedPort() {
  const server = http.createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await new Promise((resolve) => server.close(resolve));
  return `http://127.0.0.1:${port}`;
}

test("a server that reports no usage is still held by the budget", async () => {
  const events = [
    { type: "message_start", message: { role: "assistant", content: [], usage: {} } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "word".repeat(1000) } },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: "max_tokens" }, usage: { output_tokens: 0 } },
    { type: "message_stop" },
  ];
  const server = http.createServer((_request, response) =>
    response
      .writeHead(200, { "content-type": "text/event-stream" })
      .end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("")),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const world = await createWorld();
  world.env.ANTHROPIC_BASE_URL = `http://127.0.0.1:${server.address().port}`;
  const task = await world.json("run", "work", "--budget", "0.01");
  expect(task).toMatchObject({ ...paused(/budget is used up/), usage: { output: 1000 } });
  expect(task.usage.cacheWrite).toBeGreaterThan(2000);
});

test("a task that the first release stored has the default, with no need to be resumed", async () => {
  const world = await worldOf(RELEASES[0]);
  expect((await world.json("budget", "t3")).budget).toEqual({ usd: 20 });
});
