// Steering a hosted task at awkward moments, and with an agent that bends the protocol.
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { bash, call, findings, httpError, say, SECOND_OPINION } from "../../src/standin/script.ts";
import { agentFile, commandLines, hostedWorld, longSleep, write } from "../hosted/support.ts";
import { eventually, gate, writeFiles } from "../support/world.ts";

test("a pause of a task that waits ends its servers, and the agent hears of that", async () => {
  const server = longSleep();
  const world = await hostedWorld({
    plays: { Serve: [bash(`setsid ${server} >/dev/null 2>&1 &`), say("It is up."), say("I see.")] },
  });
  await world.host("Serve", "--pair", "--approvals", "auto");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "waiting" });
  expect(commandLines()).toContain(server);
  await world.json("pause", "t1");
  await eventually(() => expect(commandLines()).not.toContain(server));
  await world.json("say", "t1", "Is it up?");
  expect(await world.json("wait", "t1")).toMatchObject({ result: "I see." });
  expect(world.heard()).toMatch(/any server or background job of yours has ended/);
});

test("a call that the agent gives up is not taken as running, and a denial's reason still reaches it", async () => {
  const titleOf = (task) => `${task} of ${process.pid} gave up`;
  const givesUp = ({ headers }) =>
    call("bash", { command: "touch never", givesUp: titleOf(headers["x-pitwall-task"]) });
  const world = await hostedWorld({ plays: { Go: [givesUp, say("Did nothing")] } });
  async function startAndGiveUp(task) {
    await world.host("Go", "--approvals", "strict");
    await world.json("wait", task);
    await eventually(() => expect(commandLines()).toContain(titleOf(task)));
  }
  await startAndGiveUp("t1");
  await world.json("deny", "a1", "--reason", "Leave that file");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", result: "Did nothing" });
  expect(world.sent()).toContain("Leave that file");

  await startAndGiveUp("t2");
  await world.json("approve", "a2");
  expect(await world.json("wait", "t2")).toMatchObject({ state: "done", result: "Did nothing" });
  const events = await world.events("t2");
  expect(events.filter(({ type }) => type === "tool.started")).toEqual([]);
  expect(world.sent("t2")).not.toContain("outcome unknown");
});

test("a pause ends its retries; a cancelled prompt is not finished, and a late report is no new call", async () => {
  let isDown = true;
  const retried = gate(bash("sleep 2; touch two"));
  const world = await hostedWorld({
    plays: {
      Go: [
        bash("touch one"),
        (request) => (isDown ? httpError(529) : retried.step(request)),
        say("Add two files"),
      ],
    },
  });
  writeFiles(world.home, { "agents/scripted.md": agentFile({ env: { QUIRKS: "1" } }) });
  const reason = async () => (await world.json("status", "t1")).reason;
  const count = async (type) => (await world.events("t1")).filter((event) => event.type === type).length;
  await world.host("Go", "--approvals", "auto");
  await eventually(async () => expect(await reason()).toMatch(/may try again/));
  await world.json("pause", "t1");
  await eventually(async () => expect(await count("model.replied")).toBe(2));

  await world.json("resume", "t1");
  await eventually(async () => expect(await reason()).toMatch(/may try again/));
  isDown = false;
  await retried.reached;
  await eventually(async () => expect(await reason()).toBeNull());
  await world.json("say", "t1", "Be brief");
  retried.open();
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", result: "Add two files" });
  expect(await count("tool.started")).toBe(2);
});

test("a message is taken back, a file dropped, a second opinion given and versions compared", async () => {
  const first = gate(write("a.txt", "the first line of the work\n"));
  const world = await hostedWorld({
    files: { ".agents/skills/release/SKILL.md": "---\nname: release\ndescription: Cut one\n---\nTag it.\n" },
    plays: {
      "Write them": [first.step, write("scratch.txt", "x\n"), say("Add two files")],
      "You take this task over": [say("Nothing to add")],
      [SECOND_OPINION]: [findings({ path: "a.txt", line: 1, text: "Too short" })],
    },
  });
  await world.host("Write them", "--check", "test -f a.txt");
  await first.reached;
  await world.json("say", "t1", "Never mind this");
  await world.json("say", "t1", "--take-back");
  first.open();
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  expect(world.sent()).not.toContain("Never mind");
  expect((await world.json("context", "t1")).maxTokens).toBe(1_000_000);

  const requests = world.requests().length;
  await world.json("drop", "t1", "scratch.txt");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  expect((await world.json("diff", "t1")).files).toEqual(["a.txt"]);
  expect(world.requests()).toHaveLength(requests);
  expect((await world.pitwall(["diff", "t1", "--second-opinion"])).stdout).toContain("Too short");

  await world.json("resume", "t1", "--agent", "default");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done", verified: true });
  await world.json("land", "t1");
  expect((await world.pitwall(["agents", "show", "scripted"])).stdout).toContain("=== skill release");
  const compared = await world.pitwall(["agents", "compare", "scripted", "default"]);
  // Neither did the task alone, but each has its own lines.
  expect(compared.stdout).toMatch(/verified +- \(n=0\) +- \(n=0\)[^]*still in HEAD +\d+% .* - \(n=0\)/);
});

test("after a repair of the journal, the agent is told of the call whose outcome was lost", async () => {
  const sleep = longSleep();
  const world = await hostedWorld({
    plays: {
      Count: [bash(`echo once >> count.txt; ${sleep}`)],
      "You have already worked": [say("Count once")],
    },
  });
  await world.host("Count", "--approvals", "auto");
  await eventually(() => expect(commandLines()).toContain(sleep));
  await world.killEngine();
  const journal = path.join(world.home, "journal.db");
  new Sqlite(journal)
    .exec("UPDATE events SET data = substr(data, 1, 40) WHERE type = 'tool.started'")
    .close();
  writeFileSync(journal, readFileSync(journal).fill(0x55, 0, 100));
  await world.json("engine", "repair");
  await world.json("resume", "t1");
  expect(await world.json("wait", "t1")).toMatchObject({ state: "done" });
  expect(world.heard()).toMatch(/echo once[^]*Outcome unknown/);
  const { stdout } = await world.pitwall(["log", "t1"]);
  expect(stdout).toContain("The program cannot go on with its session");
});
