// The translation of Codex's app-server protocol, with the test as the server. test/slow has the real one.
import { createInterface } from "node:readline";
import { Duplex, PassThrough } from "node:stream";
import { expect, test } from "vitest";
import { CODEX } from "../../src/engine/runtimes/hosted/vendors/codex.ts";

const SETTING = {
  ...{
    cwd: "/workspace",
    home: "/home",
    toolServer: ["tools"],
    gateway: { url: "http://127.0.0.1:1", key: "" },
  },
  model: { name: "gpt-5.5", effort: null },
  // Every file holds this.
  sandbox: { control: { run: async () => ({ exitCode: 0, stdout: Buffer.from("one\ntwo\nthree\n") }) } },
};

/** A connection with a prompt in flight. */
async function prompted(answer = "allow") {
  const [toServer, toClient] = [new PassThrough(), new PassThrough()];
  const lines = createInterface({ input: toServer })[Symbol.asyncIterator]();
  const next = async () => JSON.parse((await lines.next()).value);
  const send = (message) => toClient.write(`${JSON.stringify(message)}\n`);
  const notify = (method, params = {}) => send({ method, params });
  async function serve(method, result = {}) {
    const request = await next();
    expect(request.method).toBe(method);
    if (request.id) send({ id: request.id, result });
    return request.params;
  }
  const seen = { updates: [], asked: [], output: [] };
  const connecting = CODEX.connect(Duplex.from({ readable: toClient, writable: toServer }), SETTING, {
    update: (update) => seen.updates.push(update),
    output: (...args) => seen.output.push(args),
    requestPermission: async (call) => (seen.asked.push(call), answer),
  });
  await serve("initialize", { userAgent: "pitwall/0.177.4 (Debian; x86_64)" });
  await serve("initialized");
  const connection = await connecting;
  await Promise.all([connection.newSession(), serve("thread/start", { thread: { id: "thread" } })]);
  const stop = connection.prompt([{ type: "text", text: "Go" }]);
  expect(await serve("turn/start")).toMatchObject({ threadId: "thread", approvalPolicy: "untrusted" });

  async function ask(item) {
    notify("item/started", { item: { status: "inProgress", ...item } });
    send({ id: item.id, method: `item/${item.type}/requestApproval`, params: { ...item, itemId: item.id } });
    return (await next()).result.decision;
  }
  return {
    ...{ connection, stop, seen, send, next, notify, serve, ask },
    turn: (event, status, error) => notify(`turn/${event}`, { turn: { id: "turn", status, error } }),
    results: () =>
      seen.updates
        .filter(({ sessionUpdate }) => sessionUpdate === "tool_call_update")
        .map(({ toolCallId, status, content }) => [toolCallId, status, content[0].content.text]),
  };
}

const command = (id, line = "/bin/bash -c ls") => ({
  type: "commandExecution",
  id,
  command: line,
  cwd: "/tmp",
});

test.each([
  ["/bin/bash -c ls", "ls"],
  ["/bin/zsh -lc 'npm test'", "npm test"],
  [`/bin/bash -c "echo \\"it's \\\\ "'$PATH" '"'"'!'"'\necho b"`, `echo "it's \\ $PATH" '!'\necho b`],
  ["/workspace/bin/bash -c ls", "/workspace/bin/bash -c ls"],
  ["/bin/bash -c '$0' reboot", "/bin/bash -c '$0' reboot"],
])("asks about %s as its script, in its folder", async (line, script) => {
  const { ask, seen } = await prompted("reject");
  expect(await ask(command("a", line))).toBe("decline");
  expect(seen.asked).toMatchObject([{ kind: "execute", rawInput: { command: script, cwd: "/tmp" } }]);
});

test("shows a patch as a diff for each file, and a move as both of its paths", async () => {
  const { ask, seen } = await prompted();
  const changes = [
    { path: "/new", kind: { type: "add" }, diff: "+1\n" },
    { path: "/gone", kind: { type: "delete" }, diff: "old\n" },
    {
      path: "/edited",
      kind: { type: "update" },
      diff: "@@ -1,2 +1,2 @@\n a\n--b\n+B\n@@ -9 +9 @@\n-y\n+z\n",
    },
    {
      path: "/from",
      kind: { type: "update", move_path: "/to" },
      diff: "@@ -2 +2 @@\n-two\n+2\n\n\nMoved to: /to",
    },
  ];
  expect(await ask({ type: "fileChange", id: "a", changes })).toBe("accept");
  expect(seen.asked[0].content.map(({ path, oldText, newText }) => [path, oldText, newText])).toEqual([
    ["/new", null, "+1\n"],
    ["/gone", "old\n", ""],
    ["/edited", "a\n-b\n...\ny", "a\nB\n...\nz"],
    ["/from", "one\ntwo\nthree\n", ""],
    ["/to", null, "one\n2\nthree\n"],
  ]);
});

test("ends a call when its command ends or is left running, and passes on words and output", async () => {
  const { ask, notify, turn, stop, seen, results, connection } = await prompted();
  await ask(command("server"));
  notify("item/commandExecution/outputDelta", { itemId: "server", delta: "listening\n" });
  notify("thread/tokenUsage/updated");
  await ask(command("test"));
  notify("thread/tokenUsage/updated");
  notify("item/completed", {
    item: { ...command("test"), status: "failed", aggregatedOutput: "no\n", exitCode: 3 },
  });
  await ask(command("last"));
  notify("item/started", { item: { type: "somethingNew" } });
  notify("item/agentMessage/delta", { itemId: "m1", delta: "Done." });
  notify("item/completed", { item: { type: "agentMessage", id: "m1", text: "Done." } });
  notify("item/completed", { item: { type: "agentMessage", id: "m2", text: "Really." } });
  turn("completed", "completed");

  expect(await stop).toBe("end_turn");
  expect(connection.version).toBe("0.177.4");
  expect(seen.output).toEqual([["server", "listening\n"]]);
  expect(results()).toEqual([
    ["server", "completed", "listening\n[Still running in the background.]"],
    ["test", "failed", "no\n[Exit code 3.]"],
    ["last", "completed", "[Still running in the background.]"],
  ]);
  const words = seen.updates.filter(({ sessionUpdate }) => sessionUpdate === "agent_message_chunk");
  expect(words.map(({ content }) => content.text).join("")).toBe("Done.\n\nReally.");
});

test("a cancel, even one before the turn has started, ends the command in flight and spares a server", async () => {
  const { ask, notify, turn, serve, stop, connection } = await prompted();
  connection.cancel();
  await ask(command("server"));
  notify("thread/tokenUsage/updated");
  await ask(command("slow"));
  turn("started", "inProgress");
  expect(await serve("turn/interrupt")).toEqual({ threadId: "thread", turnId: "turn" });
  turn("completed", "interrupted");
  const data = ["server", "slow"].map((itemId) => ({ itemId, processId: `${itemId}'s` }));
  await serve("thread/backgroundTerminals/list", { data });
  expect(await serve("thread/backgroundTerminals/terminate")).toMatchObject({ processId: "slow's" });
  expect(await stop).toBe("cancelled");
});

test("a cancel between two turns waits until the results are in its history", async () => {
  const { ask, send, next, notify, turn, serve, stop, connection, results } = await prompted();
  const served = async () => (send({ id: "ping", method: "unknown" }), (await next()).id);
  turn("started", "inProgress");
  await ask(command("a"));
  notify("item/completed", { item: { ...command("a"), status: "completed" } });
  await served();
  expect(results()).toHaveLength(1);
  connection.cancel();
  expect(await served()).toBe("ping");
  notify("thread/tokenUsage/updated");
  await serve("turn/interrupt");
  turn("completed", "failed", { message: "The gateway has refused its next request." });
  expect(await stop).toBe("cancelled");
});

test("refuses what it does not serve, and rejects a prompt with the turn's error", async () => {
  const { send, next, turn, stop, seen } = await prompted();
  send({ id: 7, method: "item/permissions/requestApproval", params: {} });
  expect(await next()).toMatchObject({ id: 7, error: { code: -32601 } });
  send({ id: 8, method: "item/fileChange/requestApproval", params: { itemId: "never shown" } });
  expect(await next()).toEqual({ id: 8, result: { decision: "decline" } });
  turn("completed", "failed", { message: "The model does not exist." });
  await expect(stop).rejects.toThrow("The model does not exist.");
  expect(seen.asked).toEqual([]);
});

test("gives up on a call that it cannot read", async () => {
  const { notify, stop, connection } = await prompted();
  notify("item/started", { item: { type: "commandExecution", id: "a" } });
  await expect(stop).rejects.toThrow("item/started that pitwall cannot read");
  expect(await connection.closed).toContain("item/started");
});
