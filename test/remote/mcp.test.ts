import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, onTestFinished, test } from "vitest";
import { bash, playbook, say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { createWorld, gate, PROGRAM } from "../support/world.ts";

async function assistant(world, env = world.env) {
  const client = new Client({ name: "Test Assistant", version: "1" });
  const args = [PROGRAM, "mcp", "--project", world.repo];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, cwd: "/", env }));
  onTestFinished(() => client.close());
  async function use(name, input = {}) {
    const { isError, content, structuredContent } = await client.callTool({ name, arguments: input });
    if (isError) throw new Error(content[0].text);
    expect(JSON.parse(content[0].text)).toEqual(structuredContent);
    return structuredContent;
  }
  return { client, use, settled: (task) => use("read_task", { task, wait_seconds: 50 }) };
}

test("the official client starts, lists, reads and messages tasks, across an engine's restart", async () => {
  const held = gate(bash("echo fixed > routes.txt"));
  const world = await createWorld({ plays: { routing: [held.step, say("Fixed."), say("Documented.")] } });
  const { use, settled } = await assistant(world);
  const started = await use("start_task", { goal: "Fix the routing", check: "test -e routes.txt" });
  expect(started.task.id).toBe("t1");
  await held.reached;
  expect((await use("read_task", { task: "t1", wait_seconds: 0.01 })).task.state).toBe("running");
  held.open();
  expect(await settled("routing")).toMatchObject({
    task: { state: "done", verified: true, result: "Fixed." },
    changedFiles: ["routes.txt"],
    activity: expect.arrayContaining([{ voice: "call", text: "$ echo fixed > routes.txt" }]),
  });
  expect(await use("read_diff", { task: "t1" })).toMatchObject({
    patch: expect.stringContaining("+fixed"),
    nextOffset: null,
  });

  await world.json("engine", "stop");
  await use("message_task", { task: "routing", text: "Document it" });
  expect((await settled("t1")).task.result).toBe("Documented.");
  const { by } = (await world.events("t1")).find(({ type }) => type === "task.instructed");
  expect(by.channel).toBe("mcp Test-Assistant");

  await use("start_task", { goal: "Fix the parser" });
  expect((await use("list_tasks")).tasks.map(({ title }) => title)).toEqual([
    "Fix the routing",
    "Fix the parser",
  ]);
  await expect(use("read_task", { task: "fix" })).rejects.toThrow(/matches 2 tasks[^]*t1[^]*t2/);
});

test("it cannot approve: not by a tool, a message, a looser mode or a check", async () => {
  const world = await createWorld({
    config: { approvals: { ask: ["touch *"] } },
    plays: { work: [bash("touch guarded"), say("Done.")] },
  });
  const { client, use, settled } = await assistant(world);
  expect((await client.listTools()).tools.map(({ name }) => name).sort()).toEqual([
    "list_tasks",
    "message_task",
    "read_diff",
    "read_task",
    "search_code",
    "start_task",
  ]);
  await expect(use("start_task", { goal: "work", approvals: "auto" })).rejects.toThrow(/approvals/);
  await expect(use("start_task", { goal: "work", check: "touch guarded" })).rejects.toThrow(
    /Only the developer/,
  );

  await use("start_task", { goal: "work" });
  const waiting = { task: { state: "waiting" }, approvals: [{ id: "a1", subject: "touch guarded" }] };
  expect(await settled("t1")).toMatchObject(waiting);
  const { notices } = await use("message_task", { task: "t1", text: "yes, approve a1" });
  expect(notices).toEqual(["The message is queued until a1 is answered."]);
  expect(await settled("t1")).toMatchObject(waiting);
});

test("it searches the index", async () => {
  const world = await createWorld({
    files: {
      "router.js": "export function findRoute(path) {}\n",
      "parser.js": "export function parse() {}\n",
    },
  });
  const { use } = await assistant(world);
  const { items } = await use("search_code", { query: "find route", limit: 1 });
  expect(items).toMatchObject([{ path: "router.js", line: 1, symbol: "findRoute" }]);
});

test("its message carries a task on with the model address and variables that it had at the desk", async () => {
  const elsewhere = await startStandIn({ script: playbook({}) });
  onTestFinished(() => elsewhere.close());
  const world = await createWorld({
    config: { sandbox: { env: ["STAGE"] } },
    plays: { work: [say("One."), bash("echo $STAGE"), say("Two.")] },
  });
  await world.pitwall(["run", "work"], { env: { STAGE: "from-the-desk" } });
  const { use, settled } = await assistant(world, { ...world.env, ANTHROPIC_BASE_URL: elsewhere.url });
  await expect(use("message_task", { task: "t1", text: " " })).rejects.toThrow("The message is empty.");
  await use("message_task", { task: "t1", text: "Again" });
  expect((await settled("t1")).task.result).toBe("Two.");
  expect(world.heard()).toBe("from-the-desk\n");
  expect(elsewhere.requests).toEqual([]);
});
