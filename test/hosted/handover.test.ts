// A task outlives its agent, and every reader of a conversation serves a hosted one.
import path from "node:path";
import { expect, test } from "vitest";
import { bash, call, say, spendCapped } from "../../src/standin/script.ts";
import { gate } from "../support/world.ts";
import { hostedWorld, write } from "./support.ts";

const isHosted = ({ body }) => body.tools.some(({ name }) => name === "misbehave");
const openingOf = ({ prompt }) => JSON.stringify(prompt.messages[0]);

test("a task goes from the built-in agent to a hosted one and back, and lineage knows who wrote what", async () => {
  const [stalls, hostedStalls] = [gate(say("Never said")), gate(say("Never said"))];
  const plays = {
    first: [bash("echo 'the first line of the work' > one.txt", "Began with one."), stalls.step],
    hosted: [
      {
        text: "Two more.",
        calls: [
          { name: "read", input: { path: "one.txt" } },
          { name: "write", input: { path: "two.txt", content: "the second line of the work\n" } },
        ],
      },
      hostedStalls.step,
    ],
    last: [call("recall", { query: "second line" }), say("Write both files")],
  };
  const world = await hostedWorld({
    files: { "AGENTS.md": "Use tabs.\n" },
    script(request) {
      const { opening, turn } = request;
      const step =
        plays[isHosted(request) ? "hosted" : opening.includes("Two more.") ? "last" : "first"][turn];
      return typeof step === "function" ? step(request) : step;
    },
  });
  await world.start("Write the files", "--check", "test -f one.txt -a -f two.txt");
  await stalls.reached;
  await world.pitwall(["say", "t1", "Keep <b>this</b>  as it is"]);
  expect((await world.pitwall(["resume", "t1", "--agent", "nobody"])).stderr).toContain("There is no agent");
  const { stderr } = await world.pitwall(["resume", "t1", "--agent", "scripted"]);
  expect(stderr).toContain("t1 goes on with the agent scripted");

  await hostedStalls.reached;
  const hosted = openingOf(world.requests().at(-1));
  for (const part of [
    "You are working in pitwall",
    "Use tabs.",
    "Write the files",
    "Keep <b>this</b>  as it is",
  ])
    expect(hosted).toContain(part);
  expect(hosted).toMatch(/from another agent.*one\.txt.*Began with one/);
  expect(await world.json("status", "t1")).toMatchObject({ agent: "scripted", program: "custom" });
  await world.pitwall(["resume", "t1", "--agent", "default"]);
  const task = await world.json("wait", "t1");
  expect(task).toMatchObject({ state: "done", verified: true, agent: "default", program: null });
  const last = openingOf(world.requests().at(-1));
  expect(last).toMatch(/Use tabs.*from another agent.*You called write.*Keep <b>this/);
  expect(last).not.toContain("You are working in pitwall");
  expect(world.heard()).toContain('write {"path":"two.txt"');
  const events = await world.events("t1");
  expect(events.filter(({ state }) => state === "paused")).toEqual([]);

  await world.pitwall(["land", "t1"]);
  expect(await world.json("why", "one.txt:1")).toMatchObject({ agent: "default", program: null });
  const why = await world.json("why", "two.txt:1");
  expect(why).toMatchObject({ agent: "scripted", program: "scripted 1.2.3" });
  expect(why.turn).toMatchObject({ number: 2, said: "Two more.", did: ["read one.txt", "write two.txt"] });
  const rows = await world.json("query", "SELECT agent, usd FROM sessions ORDER BY started_at");
  expect(rows.map(({ agent }) => agent)).toEqual(["default", "scripted", "default"]);
  expect(rows[1].usd).toBeGreaterThan(0);
  expect(rows.reduce((sum, { usd }) => sum + usd, 0)).toBeCloseTo(task.usage.usd, 6);
});

test("at a usage limit the task offers the agents that have another key, and a waiting call goes with its agent", async () => {
  let isSpent = true;
  const world = await hostedWorld({
    script: (request) =>
      isSpent ? spendCapped() : isHosted(request) ? bash("touch asked.txt") : say("Nothing is left to do"),
  });
  const keys = { env: { OPENAI_API_KEY: "sk-dummy", OPENAI_BASE_URL: "http://127.0.0.1:1" } };
  await world.pitwall(["run", "Go", "--approvals", "strict"], keys);
  expect((await world.json("status", "t1")).reason).toMatch(
    /cannot spend more.*`pitwall resume t1 --agent codex` \(or --agent default --provider openai\)\.$/,
  );
  await world.pitwall(["resume", "t1", "--agent", "scripted"]);
  expect((await world.json("wait", "t1")).reason).toMatch(
    /cannot spend more.*another provider's key.*--agent NAME/,
  );

  isSpent = false;
  await world.pitwall(["resume", "t1"]);
  expect(await world.json("wait", "t1")).toMatchObject({ waitsFor: "approval" });
  await world.pitwall(["resume", "t1", "--agent", "default"]);
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", changedNothing: true });
  expect(await world.json("approvals")).toEqual([]);
});

test("a hosted task forks, rewinds and travels without its program's session, cost or command", async () => {
  const both = [write("a.txt", "a\n"), write("b.txt", "b\n")].flatMap(({ calls }) => calls);
  const world = await hostedWorld({
    plays: {
      "Write them": [{ text: "Both at once.", calls: both }, write("c.txt", "c\n"), say("Add three files")],
      "You have already worked on this task": [say("Went on")],
    },
  });
  await world.host("Write them");
  const origin = await world.json("wait", "t1");
  await world.pitwall(["run", "--fork", "t1", "--turn", "1", "Stop there"]);
  expect(openingOf(world.requests("t2").at(-1))).toMatch(/You called write: write b.txt.*Stop there/);
  expect((await world.json("diff", "t2")).files).toEqual(["a.txt", "b.txt"]);
  const fork = await world.json("status", "t2");
  expect(fork).toMatchObject({ agent: "scripted", result: expect.stringContaining("Went on") });
  expect(fork.usage.output).toBeLessThan(origin.usage.output);
  const linked = async (task) => (await world.events(task)).filter(({ type }) => type === "session.linked");
  expect((await linked("t2")).map(({ id }) => id)).not.toContain((await linked("t1"))[0].id);

  await world.pitwall(["rewind", "t1", "--turn", "1"]);
  await world.pitwall(["say", "t1", "Enough"]);
  await world.json("wait", "t1");
  expect(world.sent()).not.toContain("c.txt");
  expect((await world.json("diff", "t1")).files).toEqual(["a.txt", "b.txt"]);

  const file = path.join(world.folder, "task.pitwall");
  await world.pitwall(["export", "t1", "--output", file]);
  await world.pitwall(["import", file]);
  expect(await world.json("status", "t3")).toMatchObject({ agent: "default", program: null });
});

test("a plan's subtasks go on with the new agent", async () => {
  const stalls = gate(say("Never said"));
  const subtasks = ["a", "b"].map((id, at) => ({
    ...{ id, title: `Write ${id}`, detail: `Write ${id}.txt`, check: `test -f ${id}.txt` },
    needs: at ? ["a"] : [],
  }));
  const world = await hostedWorld({
    script(request) {
      const id = /Your subtask is (\w)/.exec(request.opening)?.[1];
      if (!id) return call("plan", { subtasks });
      if (!isHosted(request)) return stalls.step(request);
      return request.turn === 0 ? write(`${id}.txt`, `${id}\n`) : say(`Write ${id}`);
    },
  });
  await world.start("Write two", "--plan");
  await world.json("wait", "t1");
  await world.pitwall(["approve", "a1"]);
  await stalls.reached;
  await world.pitwall(["resume", "t1", "--agent", "scripted"]);
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", agent: "scripted" });
  expect((await world.json("diff", "t1")).files).toEqual(["a.txt", "b.txt"]);
});
